-- name: add
INSERT INTO retinue.notices (run_id, body) VALUES ($run_id, $body) RETURNING number;

-- name: delivered
DELETE FROM retinue.notices WHERE number = $number;

-- name: withdraw
DELETE FROM retinue.notices WHERE run_id = $run_id;

-- name: overdue
SELECT n.* FROM retinue.notices n JOIN retinue.runs r USING (run_id)
WHERE r.task_queue = $task_queue AND n.created_at < clock_timestamp() - interval '2 seconds' ORDER BY number LIMIT 100;
