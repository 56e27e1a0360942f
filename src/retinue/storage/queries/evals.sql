-- name: recorded_tasks
-- A task that was reused counts once: where it was marked as wrong, or else where it was last used.
SELECT * FROM (
    SELECT DISTINCT ON (coalesce(t.reused_from, t.task_id)) t.task_id, t.n
    FROM retinue.runs r JOIN retinue.tasks t ON t.root_id = r.root_id
    WHERE r.team = $team AND r.forgotten_at IS NULL AND ($run_id::text IS NULL OR r.run_id = $run_id)
      AND CASE WHEN $agent::text IS NULL THEN t.parent_id IS NULL ELSE t.agent = $agent AND t.parent_id IS NOT NULL END
      AND t.status = ANY ($statuses::text[]) AND t.error_type IS DISTINCT FROM 'not_started'
      AND ($since::timestamptz IS NULL OR t.created_at >= $since)
      AND ($until::timestamptz IS NULL OR t.created_at < $until)
    ORDER BY coalesce(t.reused_from, t.task_id), t.error_type IS DISTINCT FROM 'marked_wrong', t.n DESC) once
ORDER BY CASE WHEN $seed::text IS NOT NULL THEN sha256(convert_to($seed || task_id, 'UTF8')) END, n;

-- name: newest_run
SELECT * FROM retinue.run_states
WHERE team = $team AND forgotten_at IS NULL AND error_type IS DISTINCT FROM 'not_started'
ORDER BY forked_from IS NOT NULL, created_at DESC LIMIT 1;

-- name: trees
WITH RECURSIVE tree AS (
    SELECT task_id AS top_id, * FROM retinue.tasks WHERE task_id = ANY ($task_ids::text[])
    UNION ALL
    SELECT tree.top_id, t.* FROM retinue.tasks t JOIN tree ON t.parent_id = tree.task_id
)
SELECT tree.*, r.trace_id, r.created_at AS run_created_at, r.labels AS run_labels,
       coalesce(r.thread, r.forked_from) IS NOT NULL AS may_follow
FROM tree JOIN retinue.runs r USING (run_id) ORDER BY n;

-- name: model_spend
WITH RECURSIVE tree AS (
    SELECT task_id AS top_id, task_id, reused_from FROM retinue.tasks WHERE task_id = ANY ($task_ids::text[])
    UNION ALL
    SELECT tree.top_id, t.task_id, t.reused_from FROM retinue.tasks t JOIN tree ON t.parent_id = tree.task_id
)
SELECT top_id AS task_id, sum(c.input_tokens)::bigint AS input_tokens,
       sum(c.input_tokens + c.output_tokens)::bigint AS tokens,
       CASE WHEN bool_and(c.usd IS NOT NULL OR c.input_tokens = 0) THEN coalesce(sum(c.usd), 0) END AS usd,
       sum(date_part('epoch', c.ended_at - c.started_at)) AS seconds
FROM tree JOIN retinue.calls c ON c.task_id = coalesce(tree.reused_from, tree.task_id)
WHERE c.kind = 'model' AND c.attempt > 0 GROUP BY top_id;

-- name: divergences
WITH RECURSIVE tree AS (
    SELECT task_id AS top_id, task_id, key, error, error_type, ended_at FROM retinue.tasks
    WHERE task_id = ANY ($task_ids::text[])
    UNION ALL
    SELECT tree.top_id, t.task_id, t.key, t.error, t.error_type, t.ended_at
    FROM retinue.tasks t JOIN tree ON t.parent_id = tree.task_id
)
SELECT DISTINCT ON (top_id) top_id, tree.key, tree.error, c.name AS tool, c.arguments
FROM tree LEFT JOIN retinue.calls c ON c.task_id = tree.task_id AND c.kind = 'tool' AND NOT c.replay AND c.effect IS NULL
WHERE tree.error_type = 'Diverged' ORDER BY top_id, tree.ended_at, c.n;

-- name: own_tasks
SELECT t.*, r.trace_id FROM retinue.tasks t JOIN retinue.runs r USING (run_id)
WHERE t.parent_id = $root_id AND t.n > $after ORDER BY t.n LIMIT $limit;

-- name: workspaces
SELECT t.task_id AS reader_id, a.* FROM retinue.tasks t CROSS JOIN LATERAL (
    SELECT DISTINCT ON (name) * FROM retinue.artifacts a
    WHERE a.root_id = t.root_id
      AND CASE WHEN t.parent_id IS NULL THEN a.task_id = t.task_id ELSE a.created_at < t.created_at END
    ORDER BY name, version DESC LIMIT CASE WHEN t.parent_id IS NOT NULL THEN $limit::int END) a
WHERE t.task_id = ANY ($task_ids::text[]);

-- name: artifacts_of_trial
SELECT DISTINCT ON (a.name) a.* FROM retinue.artifacts a JOIN retinue.tasks t USING (task_id)
WHERE a.root_id = $root_id AND split_part(t.key, '/', 1) = $trial_key ORDER BY a.name, a.version DESC;

-- name: delegated_count
WITH RECURSIVE up AS (
    SELECT task_id, parent_id, depth FROM retinue.tasks WHERE task_id = $task_id
    UNION ALL
    SELECT t.task_id, t.parent_id, t.depth FROM retinue.tasks t JOIN up ON t.task_id = up.parent_id
), down AS (
    SELECT task_id, kind, false AS is_delegated FROM retinue.tasks WHERE task_id = (SELECT task_id FROM up WHERE depth = 1)
    UNION ALL
    SELECT t.task_id, t.kind, t.step IS NULL AND down.kind NOT IN ('team', 'group', 'loop')
    FROM retinue.tasks t JOIN down ON t.parent_id = down.task_id
)
SELECT count(*) FROM down WHERE is_delegated;

-- name: runs
SELECT * FROM retinue.run_states WHERE starts_with(team, 'eval:')
  AND ($teams::text[] IS NULL OR team = ANY ($teams))
ORDER BY created_at DESC LIMIT $limit OFFSET $offset;

-- name: holding_content_of
SELECT r.run_id FROM retinue.runs r
WHERE starts_with(r.team, 'eval:') AND r.forgotten_at IS NULL AND r.run_id <> $run_id AND EXISTS (
    SELECT FROM retinue.tasks t JOIN retinue.run_snapshots held ON held.run_id = r.run_id AND held.digest = t.input
    WHERE t.run_id = $run_id)
ORDER BY r.created_at;
