"""Where records are kept: the SQLite view and InfluxDB."""
