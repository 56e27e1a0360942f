-- name: outline
-- An execution's tasks with its root, without the columns that no question needs.
SELECT task_id, parent_id, depth, key, agent, kind, step, identity, definition, version, model, status, input, output,
       error, error_type, reasoning, confidence, review, attempt, retry_count, max_retries, pause_requested,
       out_of_budget, reused_from, input_tokens, output_tokens, usd, created_at, started_at, ended_at
FROM retinue.tasks WHERE root_id = $1 ORDER BY n;

-- name: effects
-- An execution's tool calls that may have stored their arguments somewhere.
SELECT c.task_id, c.n, c.name, c.arguments, c.started_at
FROM retinue.tasks t JOIN retinue.calls c USING (task_id)
WHERE t.root_id = $1 AND c.effect <> 'read' AND c.replay ORDER BY c.n;

-- name: failed_calls
-- For each agent and tool or model, the first call that failed and how many did.
SELECT DISTINCT ON (t.agent, c.kind, c.name) c.*, count(*) OVER (PARTITION BY t.agent, c.kind, c.name) AS times
FROM retinue.tasks t JOIN retinue.calls c USING (task_id)
WHERE t.root_id = $1 AND c.format = 'error' ORDER BY t.agent, c.kind, c.name, c.n;

-- name: setbacks
-- For each agent and type of error, the first attempt that another followed, and how many there were.
SELECT DISTINCT ON (t.agent, a.error_type) a.task_id, a.error, a.error_type, a.status,
       count(*) OVER (PARTITION BY t.agent, a.error_type) AS times
FROM retinue.tasks t JOIN retinue.attempts a USING (task_id)
WHERE t.root_id = $1 AND a.status IN ('failed', 'timed_out', 'interrupted')
  AND (a.number < t.attempt OR t.ended_at IS NULL)
ORDER BY t.agent, a.error_type, a.started_at;

-- name: queued
-- By model, the tasks of run $1 that ask for leave to call it, or did when their attempt was suspended.
SELECT p.model, array_agg(DISTINCT p.task_id) AS task_ids
FROM retinue.permits p JOIN retinue.tasks t USING (task_id)
WHERE p.run_id = $1 AND p.state = 'waiting' AND t.status = 'running' AND p.attempt = t.attempt GROUP BY p.model;

-- name: conduct
-- For each task of an execution, a digest of what it asked of tools, artifacts and children, and what it got.
SELECT task_id, md5(string_agg(deed, ' ' ORDER BY deed)) FROM (
    SELECT DISTINCT ON (c.task_id, c.position) c.task_id, concat_ws(':', c.kind, c.name, c.arguments, c.result) AS deed
    FROM retinue.tasks t JOIN retinue.calls c USING (task_id)
    WHERE t.root_id = $1 AND c.kind IN ('tool', 'read', 'write', 'delegate') AND c.replay
    ORDER BY c.task_id, c.position, c.n DESC) deeds
GROUP BY task_id;
