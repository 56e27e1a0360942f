-- name: run
SELECT * FROM retinue.runs WHERE run_id = $run_id;

-- name: executions
SELECT * FROM retinue.executions WHERE run_id = $run_id ORDER BY started_at, temporal_run_id;

-- name: task_ids
SELECT task_id FROM retinue.tasks WHERE run_id = $run_id ORDER BY n;

-- name: tasks
SELECT * FROM retinue.tasks WHERE task_id = ANY ($task_ids::text[]) ORDER BY n;

-- name: attempts
SELECT * FROM retinue.attempts WHERE task_id = ANY ($task_ids::text[]) ORDER BY number;

-- name: calls
SELECT * FROM retinue.calls WHERE task_id = ANY ($task_ids::text[]) ORDER BY n;

-- name: reviews
SELECT * FROM retinue.reviews WHERE task_id = ANY ($task_ids::text[]) ORDER BY opened_at, review_id;

-- name: artifacts
SELECT * FROM retinue.artifacts WHERE task_id = ANY ($task_ids::text[]) ORDER BY name, version;

-- name: events
SELECT * FROM retinue.events WHERE task_id = ANY ($task_ids::text[]) ORDER BY seq;

-- name: orphaned_events
SELECT DISTINCT ON (task_id) * FROM retinue.events e
WHERE run_id = $run_id
  AND NOT EXISTS (SELECT FROM retinue.tasks t WHERE t.task_id = e.task_id AND t.run_id = $run_id)
ORDER BY task_id, seq;

-- name: effects
SELECT e.* FROM retinue.runs r JOIN retinue.effects e USING (lineage) WHERE r.run_id = $run_id
ORDER BY key, tries, e.run_id;

-- name: snapshot_sizes
SELECT digest, octet_length(body) AS size FROM retinue.run_snapshots JOIN retinue.snapshots USING (digest)
WHERE run_id = $run_id ORDER BY digest;

-- name: snapshots
SELECT * FROM retinue.snapshots WHERE digest = ANY ($digests::text[]) ORDER BY digest;

-- name: has_keyed_digests
SELECT EXISTS (SELECT FROM retinue.run_snapshots WHERE run_id = $run_id AND digest LIKE '%k%');

-- name: trace_id
SELECT trace_id FROM retinue.runs WHERE run_id = $run_id;

-- name: has_event
SELECT count(*) > 0 FROM retinue.events WHERE run_id = $run_id AND hash = $event_hash;

-- name: next_numbers
SELECT nextval(pg_get_serial_sequence('retinue.' || $table, 'n')) FROM generate_series(1, $count::int);

-- name: lock_import
SELECT pg_advisory_xact_lock(hashtext('retinue.imports'), hashtext($run_id));

-- name: is_untrusted
SELECT EXISTS (SELECT FROM retinue.untrusted WHERE root_id = $root_id);

-- name: distrust
INSERT INTO retinue.untrusted VALUES ($root_id) ON CONFLICT DO NOTHING;

-- name: trust
DELETE FROM retinue.untrusted WHERE root_id = $root_id;
