-- name: lock
-- The timeout frees the lock if this process freezes while it holds it.
SELECT set_config('idle_in_transaction_session_timeout', '20s', true), retinue.lock_runs(ARRAY[$run_id::text]);

-- name: lock_admission
SELECT pg_advisory_xact_lock(hashtext('retinue.runs'));

-- name: get
SELECT * FROM retinue.run_states WHERE run_id = $run_id;

-- name: open_count
SELECT count(*) FROM retinue.tasks WHERE parent_id IS NULL AND ended_at IS NULL;

-- name: insert
INSERT INTO retinue.runs (run_id, trace_id, lineage, team, root_id, forked_from, schedule, thread, task_queue)
VALUES ($run_id, $trace_id, $lineage, $team, $root_id, $forked_from, $schedule, $thread, $task_queue);

-- name: set_root
UPDATE retinue.runs SET root_id = $root_id, task_queue = $task_queue, team = $team WHERE run_id = $run_id;

-- name: set_labels
UPDATE retinue.runs SET labels = $entries WHERE run_id = $run_id AND labels <> $entries;

-- name: set_budget
UPDATE retinue.runs SET budget_tokens = coalesce($tokens, budget_tokens), budget_usd = coalesce($usd, budget_usd)
WHERE run_id = $run_id;

-- name: add_execution
INSERT INTO retinue.executions (temporal_run_id, run_id, root_id, workflow_id)
SELECT $temporal_run_id, run_id, task_id, $workflow_id FROM retinue.tasks WHERE task_id = $root_id
ON CONFLICT DO NOTHING;

-- name: execution_of
SELECT e.temporal_run_id FROM retinue.executions e JOIN retinue.tasks t ON t.run_id = e.run_id AND t.task_id = $root_id
WHERE e.root_id = $root_id AND e.workflow_id = e.run_id ORDER BY e.started_at LIMIT 1;

-- name: root_of_execution
SELECT root_id FROM retinue.executions WHERE temporal_run_id = $temporal_run_id;

-- name: open
SELECT t.run_id, t.task_id AS root_id, t.revision, extract(epoch FROM clock_timestamp() - t.created_at)::float8 AS age
FROM retinue.tasks t JOIN retinue.runs r USING (run_id)
WHERE t.parent_id IS NULL AND t.ended_at IS NULL AND r.task_queue = $task_queue
  AND ($run_ids::text[] IS NULL OR t.run_id = ANY ($run_ids));

-- name: closing
-- `integrity/attestations.py` and `integrity/ledger.py` compute the same digests.
SELECT root.created_at, root.started_at, clock_timestamp() AS ended_at,
       (SELECT encode(sha256(convert_to(string_agg(left(e.hash, 16), '' ORDER BY e.n), 'UTF8')), 'hex')
        FROM retinue.events e WHERE e.run_id = root.run_id
          AND e.n >= (SELECT n FROM retinue.events WHERE task_id = $root_id AND seq = 1)) AS timeline,
       (SELECT encode(sha256(convert_to(coalesce(string_agg(
                   concat(key, ':', tries, ':', retinue.micros(began_at), ';'), '' ORDER BY key COLLATE "C", tries), ''),
                   'UTF8')), 'hex')
        FROM retinue.effects WHERE run_id = root.run_id AND root_id = $root_id AND attempt IS NOT NULL) AS effect_times
FROM retinue.tasks root WHERE task_id = $root_id;

-- name: set_end
UPDATE retinue.tasks SET ended_at = $ended_at WHERE task_id = $root_id;
