-- name: first_run_at
SELECT min(created_at) FROM retinue.runs_in($teams, $since, $until, $labels);

-- name: labelled
SELECT entry, array_agg(run_id) AS run_ids
FROM retinue.runs_in($teams, $since, $until, $labels), unnest(labels) entry
WHERE retinue.label_name(entry) = ANY ($names::text[]) GROUP BY entry ORDER BY min(created_at);

-- name: label_names
SELECT DISTINCT retinue.label_name(entry) AS name
FROM (SELECT DISTINCT unnest(labels) AS entry FROM retinue.runs_in($teams, $since, $until, $labels)) entries ORDER BY name;

-- name: groups
WITH chosen AS MATERIALIZED (
    SELECT * FROM retinue.runs_in($teams, $since, $until, $labels)
), tallied AS MATERIALIZED (
    SELECT r.run_id, r.team, r.created_at, x.*
    FROM chosen r JOIN retinue.tasks root ON root.run_id = r.run_id AND root.parent_id IS NULL
    CROSS JOIN LATERAL (
        SELECT * FROM retinue.tallies WHERE root_id = root.task_id
        UNION ALL
        SELECT * FROM retinue.tally(root.task_id)
        WHERE NOT EXISTS (SELECT FROM retinue.tallies WHERE root_id = root.task_id)) x
    WHERE x.scope <> 'execution' AND ($agent::text IS NULL OR x.agent = $agent)
), of_runs AS MATERIALIZED (
    SELECT r.*, (t.ended_at IS NOT NULL AND t.status <> 'cancelled')::int AS ended,
           (t.status IN ('failed', 'timed_out'))::int AS failed, coalesce(x.retried, false)::int AS retried,
           CASE WHEN t.status = 'succeeded' THEN ARRAY[date_part('epoch', t.ended_at - t.started_at)::float4] END AS seconds,
           (t.status = 'succeeded' AND EXISTS (SELECT FROM retinue.failed_tasks f WHERE f.root_id = r.root_id))::int AS partial,
           coalesce(labelled.name, '') AS label
    FROM chosen r JOIN retinue.tasks t ON t.task_id = r.root_id
    LEFT JOIN unnest($label_runs::text[], $label_values::text[]) labelled (run_id, name) ON labelled.run_id = r.run_id
    LEFT JOIN (SELECT run_id, bool_or(scope = 'agent' AND retried > 0) AS retried FROM tallied GROUP BY run_id) x
        ON x.run_id = r.run_id
    WHERE $agent IS NULL OR x.run_id IS NOT NULL
), facts AS (
    SELECT g.*, created_at, count, ended, failed, retried, retries, input_tokens, cached_tokens, output_tokens, usd,
           CASE WHEN g.scope <> 'tasks' THEN seconds END AS seconds, 0 AS partial
    FROM tallied x CROSS JOIN LATERAL (
        SELECT x.scope, x.name, CASE WHEN x.scope = 'agent' THEN x.team ELSE '' END, ''
        UNION ALL SELECT 'version', x.name, x.team, x.version WHERE x.scope = 'agent'
        UNION ALL SELECT 'tasks', floor(date_part('epoch', created_at - $start) / $step_seconds)::text, '', ''
                  WHERE x.scope = 'agent'
    ) g (scope, name, team, version)
    UNION ALL
    SELECT g.*, '', '', created_at, 1, ended, failed, retried, 0, input_tokens, cached_tokens, output_tokens, usd, seconds,
           partial
    FROM of_runs CROSS JOIN LATERAL (
        VALUES ('team', team), ('runs', floor(date_part('epoch', created_at - $start) / $step_seconds)::text)
        UNION ALL SELECT 'label', label WHERE $label_runs IS NOT NULL
    ) g (scope, name)
), times AS (
    SELECT scope, name, team, version, percentile_cont('{0.5,0.95}'::float8[]) WITHIN GROUP (ORDER BY duration) AS percentiles
    FROM (SELECT scope, name, team, version, seconds, sum(cardinality(seconds)) OVER (
              PARTITION BY scope, name, team, version ORDER BY created_at DESC ROWS UNBOUNDED PRECEDING) AS so_far
          FROM facts WHERE seconds IS NOT NULL) counted, unnest(seconds) AS duration
    WHERE so_far - cardinality(seconds) < 5000 GROUP BY scope, name, team, version
)
SELECT * FROM (
    SELECT scope, name, team, version, sum(count)::bigint AS count, sum(ended)::bigint AS ended,
           sum(failed)::bigint AS failed, sum(retried)::bigint AS retried, sum(retries)::bigint AS retries,
           sum(input_tokens)::bigint AS input_tokens, sum(output_tokens)::bigint AS output_tokens, sum(usd) AS usd,
           sum(cached_tokens)::bigint AS cached_tokens, min(created_at) AS first_at, max(created_at) AS last_at,
           sum(partial) AS partial
    FROM facts GROUP BY scope, name, team, version) totals
LEFT JOIN times USING (scope, name, team, version) ORDER BY team, name, first_at;

-- name: causes
SELECT g.*, '' AS team, '' AS version, t.error_type AS cause, count(*)
FROM retinue.runs_in($teams, $since, $until, $labels) r JOIN retinue.tasks t ON t.task_id = r.root_id
LEFT JOIN unnest($label_runs::text[], $label_values::text[]) labelled (run_id, name) ON labelled.run_id = r.run_id
CROSS JOIN LATERAL (VALUES ('team', r.team), ('label', coalesce(labelled.name, ''))) g (scope, name)
WHERE t.status IN ('failed', 'timed_out') AND ($agent::text IS NULL OR EXISTS (
    SELECT FROM retinue.tasks own WHERE own.run_id = r.run_id AND own.agent = $agent AND own.attempt > 0))
GROUP BY g.scope, g.name, t.error_type
UNION ALL
SELECT 'version', t.agent, r.team, t.version, t.cause, count(*) FROM (
    SELECT t.run_id, t.agent, t.version, a.error_type AS cause FROM retinue.attempts a JOIN retinue.tasks t USING (task_id)
    WHERE a.status IN ('failed', 'timed_out', 'interrupted')
    UNION ALL
    SELECT run_id, agent, version, error_type FROM retinue.tasks WHERE error_type = 'marked_wrong' AND attempt > 0) t
JOIN retinue.runs_in($teams, $since, $until, $labels) r USING (run_id) WHERE $agent IS NULL OR t.agent = $agent
GROUP BY t.agent, r.team, t.version, t.cause;

-- name: call_errors
SELECT c.kind AS scope, c.name, c.result AS error, count(*)
FROM retinue.calls c JOIN retinue.tasks t USING (task_id)
JOIN retinue.runs_in($teams, $since, $until, $labels) r USING (run_id)
WHERE c.format = 'error' AND c.attempt > 0 AND c.kind IN ('tool', 'model') AND r.forgotten_at IS NULL
  AND ($agent::text IS NULL OR t.agent = $agent)
GROUP BY c.kind, c.name, c.result ORDER BY count(*) DESC LIMIT 1000;
