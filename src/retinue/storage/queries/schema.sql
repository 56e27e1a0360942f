-- name: exists
-- A plain read of the catalogue: `to_regclass` could answer from a cache that predates another process's migration.
SELECT EXISTS (SELECT FROM pg_catalog.pg_tables WHERE schemaname = 'retinue' AND tablename = 'migrations');

-- name: version
SELECT coalesce(max(version), 0) FROM retinue.migrations;

-- name: lock
SELECT pg_advisory_xact_lock(hashtext('retinue.migrations'));

-- name: create_schema
CREATE SCHEMA IF NOT EXISTS retinue;

-- name: create_table
CREATE TABLE IF NOT EXISTS retinue.migrations (
    version    int PRIMARY KEY,
    name       text NOT NULL,
    applied_at timestamptz NOT NULL DEFAULT now()
);

-- name: record
INSERT INTO retinue.migrations (version, name) VALUES ($number, $name);
