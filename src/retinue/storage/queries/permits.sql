-- name: lock_model
SELECT pg_advisory_xact_lock(hashtext('retinue.permits'), hashtext($1));

-- name: ledger
-- For task $1 and for its run: the ceiling, what is spent or may have been, and what calls in flight have reserved.
WITH unsettled AS (
    SELECT p.task_id = $1 AS own, p.tokens, p.usd, p.state = 'held' AND a.status = 'running' AS flying
    FROM retinue.permits p JOIN retinue.attempts a ON a.task_id = p.task_id AND a.number = p.attempt
    WHERE p.run_id = $2 AND p.state IN ('held', 'lost') AND p.permit_id <> $3
), accounts AS (
    SELECT 'run' AS scope, budget_tokens, budget_usd, input_tokens + output_tokens AS tokens, usd
    FROM retinue.runs WHERE run_id = $2
    UNION ALL
    SELECT 'task', budget_tokens, budget_usd, input_tokens + output_tokens, usd FROM retinue.tasks WHERE task_id = $1
)
SELECT scope, budget_tokens, budget_usd,
       (a.tokens + coalesce(sum(u.tokens) FILTER (WHERE NOT flying), 0))::bigint AS spent_tokens,
       a.usd + coalesce(sum(u.usd) FILTER (WHERE NOT flying), 0) AS spent_usd,
       coalesce(sum(u.tokens) FILTER (WHERE flying), 0)::bigint AS reserved_tokens,
       coalesce(sum(u.usd) FILTER (WHERE flying), 0) AS reserved_usd
FROM accounts a LEFT JOIN unsettled u ON a.scope = 'run' OR u.own
GROUP BY scope, budget_tokens, budget_usd, a.tokens, a.usd ORDER BY scope DESC;

-- name: load
-- What counts against model $1's limits for permit $2. Those who asked earlier and still wait count as served.
-- The window is a second longer than a minute, since a provider's clock starts when the request arrives.
WITH others AS (
    SELECT p.tokens,
           p.state = 'waiting' AND p.touched_at > clock_timestamp() - interval '2 seconds' AND p.asked_at < coalesce(
               (SELECT asked_at FROM retinue.permits WHERE permit_id = $2), 'infinity') AS ahead,
           p.state = 'held' AND EXISTS (SELECT FROM retinue.attempts a
               WHERE a.task_id = p.task_id AND a.number = p.attempt AND a.status = 'running') AS flying,
           p.state <> 'waiting' AND p.touched_at > clock_timestamp() - interval '61 seconds' AS recent
    FROM retinue.permits p WHERE p.model = $1 AND p.permit_id <> $2
)
SELECT count(*) FILTER (WHERE flying OR ahead) AS concurrent,
       count(*) FILTER (WHERE recent OR ahead) AS requests,
       coalesce(sum(tokens) FILTER (WHERE recent OR ahead), 0)::bigint AS tokens
FROM others;

-- name: put
INSERT INTO retinue.permits (permit_id, run_id, task_id, attempt, model, state, tokens, usd)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
ON CONFLICT (permit_id) DO UPDATE
SET state = excluded.state, tokens = excluded.tokens, usd = excluded.usd, touched_at = clock_timestamp();

-- name: sweep
DELETE FROM retinue.permits WHERE state IN ('waiting', 'settled') AND touched_at < now() - interval '2 minutes';
