-- name: end
SELECT retinue.register_end();

-- name: entries
SELECT g.*, CASE g.entry
    WHEN 'added' THEN EXISTS (
        SELECT FROM retinue.tasks t JOIN retinue.runs r USING (run_id)
        WHERE t.task_id = g.root_id AND t.run_id = g.run_id OFFSET 0)
    WHEN 'sealed' THEN EXISTS (
        SELECT FROM retinue.events e
        WHERE e.task_id = g.root_id AND e.event_type = 'run_finished' AND e.hash = g.seal OFFSET 0)
    ELSE EXISTS (
        SELECT FROM retinue.erasures x WHERE x.run_id = g.run_id AND x.action = 'archive' AND x.seal = g.seal OFFSET 0)
    END AS holds
FROM retinue.register g WHERE n > $after ORDER BY n LIMIT $limit;

-- name: executions
SELECT run_id, task_id AS root_id, ended_at IS NOT NULL AS has_ended FROM retinue.tasks WHERE parent_id IS NULL;

-- name: run_ids
SELECT run_id FROM retinue.runs ORDER BY created_at, run_id;

-- name: has_no_execution
SELECT count(*) > 0 FROM retinue.runs r
WHERE run_id = $run_id AND NOT EXISTS (SELECT FROM retinue.tasks WHERE task_id = r.root_id);
