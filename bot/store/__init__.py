"""The database: tables, migrations, the work queue, and the records that many features share."""
