-- name: exists
-- A plain read of the catalogue: `to_regclass` could answer from a cache that predates another process's migration.
SELECT EXISTS (SELECT FROM pg_catalog.pg_tables WHERE schemaname = 'retinue' AND tablename = 'migrations');

-- name: version
SELECT coalesce(max(version), 0) FROM retinue.migrations;

-- name: lock
-- The timeout frees the lock if this process is cut off while it holds it.
SELECT set_config('idle_in_transaction_session_timeout', '20s', true),
       pg_advisory_xact_lock(hashtext('retinue.migrations'));

-- name: has_schema
SELECT EXISTS (SELECT FROM pg_catalog.pg_namespace WHERE nspname = 'retinue');

-- name: role
SELECT quote_ident(current_user);

-- name: create_schema
-- Even with IF NOT EXISTS, this would need the right to create schemas in the database.
CREATE SCHEMA retinue;

-- name: create_table
CREATE TABLE IF NOT EXISTS retinue.migrations (
    version    int PRIMARY KEY,
    name       text NOT NULL,
    applied_at timestamptz NOT NULL DEFAULT now()
);

-- name: record
INSERT INTO retinue.migrations (version, name) VALUES ($number, $name);
