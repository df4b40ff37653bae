"""A stage whose server has a PostgreSQL database."""

from tests.support.postgres import shared_postgres


async def on_postgres(stage, request, *scene, **options):
    """In place of `stage.set_up`."""
    await stage.set_up(*scene, start=False, **options)
    stage.environment["PULLWRIGHT_DATABASE_URL"] = shared_postgres(request.config).new_database()
    await stage.start()
