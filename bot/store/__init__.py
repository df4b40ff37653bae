"""The database: tables, migrations, the work queue and the records."""
