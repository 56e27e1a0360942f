-- name: add
INSERT INTO retinue.notices (run_id, body) VALUES ($1, $2) RETURNING number;

-- name: delivered
DELETE FROM retinue.notices WHERE number = $1;

-- name: withdraw
DELETE FROM retinue.notices WHERE run_id = $1;

-- name: overdue
SELECT n.* FROM retinue.notices n JOIN retinue.runs r USING (run_id)
WHERE r.task_queue = $1 AND n.created_at < clock_timestamp() - interval '2 seconds' ORDER BY number LIMIT 100;
