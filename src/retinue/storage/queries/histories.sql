-- name: of_run
SELECT workflow_id, temporal_run_id FROM retinue.executions
WHERE run_id = $run_id ORDER BY started_at, temporal_run_id;

-- name: newest
SELECT workflow_id, temporal_run_id FROM retinue.executions ORDER BY started_at DESC LIMIT 1;
