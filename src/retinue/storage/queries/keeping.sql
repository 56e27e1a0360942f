-- name: run
SELECT * FROM retinue.runs WHERE run_id = $1;

-- name: executions
SELECT * FROM retinue.executions WHERE run_id = $1 ORDER BY started_at, temporal_run_id;

-- name: task_ids
SELECT task_id FROM retinue.tasks WHERE run_id = $1 ORDER BY n;

-- name: tasks
SELECT * FROM retinue.tasks WHERE task_id = ANY ($1::text[]) ORDER BY n;

-- name: attempts
SELECT * FROM retinue.attempts WHERE task_id = ANY ($1::text[]) ORDER BY number;

-- name: calls
SELECT * FROM retinue.calls WHERE task_id = ANY ($1::text[]) ORDER BY n;

-- name: reviews
SELECT * FROM retinue.reviews WHERE task_id = ANY ($1::text[]) ORDER BY opened_at, review_id;

-- name: artifacts
SELECT * FROM retinue.artifacts WHERE task_id = ANY ($1::text[]) ORDER BY name, version;

-- name: events
SELECT * FROM retinue.events WHERE task_id = ANY ($1::text[]) ORDER BY seq;

-- name: stray_events
-- The first event of each task of run $1 that has no row.
SELECT DISTINCT ON (task_id) * FROM retinue.events e
WHERE run_id = $1 AND NOT EXISTS (SELECT FROM retinue.tasks t WHERE t.task_id = e.task_id AND t.run_id = $1)
ORDER BY task_id, seq;

-- name: effects
SELECT * FROM retinue.effects WHERE run_id = $1 ORDER BY key;

-- name: snapshot_sizes
SELECT digest, octet_length(body) AS size FROM retinue.run_snapshots JOIN retinue.snapshots USING (digest)
WHERE run_id = $1 ORDER BY digest;

-- name: snapshots
SELECT * FROM retinue.snapshots WHERE digest = ANY ($1::text[]) ORDER BY digest;

-- name: has_event
SELECT count(*) FROM retinue.events WHERE run_id = $1 AND hash = $2;

-- name: numbers
-- $2 fresh values for the column `n` of table $1, rising.
SELECT nextval(pg_get_serial_sequence('retinue.' || $1, 'n')) FROM generate_series(1, $2::int);

-- name: lock_import
SELECT pg_advisory_xact_lock(hashtext('retinue.imports'), hashtext($1));
