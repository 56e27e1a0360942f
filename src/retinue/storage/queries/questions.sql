-- name: outline
SELECT task_id, parent_id, depth, key, agent, kind, step, identity, definition, version, model, status, input, output,
       error, error_type, reasoning, confidence, review, attempt, retry_count, max_retries, pause_requested,
       out_of_budget, reused_from, input_tokens, cached_tokens, output_tokens, usd, created_at, started_at, ended_at
FROM retinue.tasks WHERE root_id = $root_id ORDER BY n;

-- name: reviewed_tasks
SELECT DISTINCT task_id FROM retinue.reviews WHERE task_id = ANY ($task_ids::text[]);

-- name: journals
SELECT * FROM retinue.calls WHERE task_id = ANY ($task_ids::text[]) AND replay AND kind NOT IN ('library', 'files')
ORDER BY n;

-- name: file_calls
SELECT c.* FROM retinue.tasks t JOIN retinue.calls c USING (task_id)
WHERE t.root_id = $root_id AND c.format = 'files' AND c.replay ORDER BY c.n;

-- name: effect_calls
SELECT c.task_id, c.n, c.name, c.arguments, c.started_at
FROM retinue.tasks t JOIN retinue.calls c USING (task_id)
WHERE t.root_id = $root_id AND c.effect <> 'read' AND c.replay ORDER BY c.n;

-- name: failed_calls
SELECT DISTINCT ON (t.agent, c.kind, c.name) c.*, count(*) OVER (PARTITION BY t.agent, c.kind, c.name) AS times
FROM retinue.tasks t JOIN retinue.calls c USING (task_id)
WHERE t.root_id = $root_id AND c.format = 'error' ORDER BY t.agent, c.kind, c.name, c.ended_at;

-- name: retried_attempts
SELECT DISTINCT ON (t.agent, a.error_type) a.task_id, a.error, a.error_type, a.status,
       count(*) OVER (PARTITION BY t.agent, a.error_type) AS times
FROM retinue.tasks t JOIN retinue.attempts a USING (task_id)
WHERE t.root_id = $root_id AND a.status IN ('failed', 'timed_out', 'interrupted')
  AND (a.number < t.attempt OR t.ended_at IS NULL)
ORDER BY t.agent, a.error_type, a.ended_at;

-- name: rate_limited
SELECT p.model, array_agg(DISTINCT p.task_id) AS task_ids
FROM retinue.permits p JOIN retinue.tasks t USING (task_id)
WHERE p.run_id = $run_id AND p.state = 'waiting' AND t.status = 'running' AND p.attempt = t.attempt
GROUP BY p.model;

-- name: call_digests
SELECT task_id, md5(string_agg(call, ' ' ORDER BY call)) AS digest FROM (
    SELECT DISTINCT ON (c.task_id, c.position) c.task_id, concat_ws(':', c.kind, c.name, c.arguments, c.result) AS call
    FROM retinue.tasks t JOIN retinue.calls c USING (task_id)
    WHERE t.root_id = $root_id AND c.kind IN ('tool', 'read', 'write', 'delegate', 'hint') AND c.replay
    ORDER BY c.task_id, c.position, c.n DESC) calls
GROUP BY task_id;
