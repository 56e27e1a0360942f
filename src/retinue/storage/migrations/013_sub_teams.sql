-- A sub-team's own budget holds for each call of it, over all tasks below that call.

-- The budget of a sub-team's task, and what it and all below it have spent.
CREATE FUNCTION retinue.sub_team_account(id text)
RETURNS TABLE (task_ids text[], budget_tokens bigint, budget_usd float8, tokens bigint, usd float8)
LANGUAGE plpgsql STABLE ROWS 1 SET enable_seqscan = off SET jit = off AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    WITH RECURSIVE tree AS (
        SELECT task_id, input_tokens + output_tokens AS tokens, usd FROM retinue.tasks WHERE task_id = id
        UNION ALL
        SELECT t.task_id, t.input_tokens + t.output_tokens, t.usd
        FROM retinue.tasks t JOIN tree ON t.parent_id = tree.task_id
    )
    SELECT array_agg(tree.task_id), top.budget_tokens, top.budget_usd, sum(tree.tokens)::bigint, sum(tree.usd)
    FROM tree, retinue.tasks top WHERE top.task_id = id GROUP BY top.task_id;
END $$;

-- This is the function of migration 007, with an account for each of a request's `sub_teams`. The `scope` of such an
-- account is its task's id.
CREATE OR REPLACE FUNCTION retinue.reserve(requests jsonb) RETURNS TABLE (
    granted boolean, scope text, crowded boolean,
    budget_tokens bigint, budget_usd float8, spent_tokens bigint, spent_usd float8
) LANGUAGE plpgsql AS $$
#variable_conflict use_column
DECLARE
    r record;
    account record;
    limited boolean;
    too_small boolean;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext(kind), name) FROM (
        SELECT 'retinue.budgets' AS kind, hashtext(e ->> 'run_id') AS name FROM jsonb_array_elements(requests) e
        UNION
        SELECT 'retinue.permits', hashtext(e ->> 'model') FROM jsonb_array_elements(requests) e
        WHERE coalesce(e ->> 'concurrent', e ->> 'requests_per_minute', e ->> 'tokens_per_minute') IS NOT NULL
        ORDER BY kind, name) locks;

    FOR r IN SELECT * FROM jsonb_to_recordset(requests) AS given (
        permit_id text, run_id text, task_id text, attempt int, model text, tokens bigint, usd float8,
        most_tokens bigint, most_usd float8, concurrent bigint, requests_per_minute bigint, tokens_per_minute bigint,
        sub_teams text[]
    ) LOOP
        granted := true;
        scope := NULL;
        crowded := false;
        limited := coalesce(r.concurrent, r.requests_per_minute, r.tokens_per_minute) IS NOT NULL;

        -- A reservation whose attempt was lost counts as spent, since the provider may have billed it.
        FOR account IN
            WITH unsettled AS (
                SELECT p.task_id, p.tokens, p.usd, p.most_tokens, p.most_usd, p.state = 'held' AND (
                    SELECT a.status = 'running' FROM retinue.attempts a WHERE a.task_id = p.task_id AND a.number = p.attempt
                ) AS in_flight
                FROM retinue.permits p
                WHERE p.run_id = r.run_id AND p.state IN ('held', 'lost') AND p.permit_id <> r.permit_id
                OFFSET 0  -- so that each attempt is looked up once, and not for each sum below
            ), accounts AS (
                SELECT 'run' AS scope, NULL::text[] AS task_ids, budget_tokens, budget_usd,
                       input_tokens + output_tokens AS tokens, usd
                FROM retinue.runs WHERE run_id = r.run_id
                UNION ALL
                SELECT 'task', ARRAY[task_id], budget_tokens, budget_usd, input_tokens + output_tokens, usd
                FROM retinue.tasks WHERE task_id = r.task_id
                UNION ALL
                SELECT id, s.* FROM unnest(r.sub_teams) id, retinue.sub_team_account(id) s
            )
            SELECT a.scope, a.budget_tokens, a.budget_usd, sums.* FROM accounts a, LATERAL (
                SELECT (a.tokens + coalesce(sum(u.tokens) FILTER (WHERE NOT in_flight), 0))::bigint AS spent_tokens,
                       a.usd + coalesce(sum(u.usd) FILTER (WHERE NOT in_flight), 0) AS spent_usd,
                       coalesce(sum(coalesce(u.most_tokens, u.tokens)) FILTER (WHERE in_flight), 0)::bigint AS reserved_tokens,
                       coalesce(sum(coalesce(u.most_usd, u.usd)) FILTER (WHERE in_flight), 0) AS reserved_usd
                FROM unsettled u WHERE a.scope = 'run' OR u.task_id = ANY (a.task_ids)) sums
            WHERE a.budget_tokens IS NOT NULL OR a.budget_usd IS NOT NULL
            ORDER BY cardinality(a.task_ids)  -- the narrowest first, and so the run last
        LOOP
            too_small := (r.most_tokens > account.budget_tokens - account.spent_tokens
                          OR r.most_usd > account.budget_usd - account.spent_usd) IS TRUE;
            IF too_small OR account.spent_tokens + account.reserved_tokens + r.most_tokens > account.budget_tokens
               OR account.reserved_usd > 0 AND account.spent_usd + account.reserved_usd + r.most_usd > account.budget_usd THEN
                granted := false; scope := account.scope; crowded := NOT too_small;
                budget_tokens := account.budget_tokens; spent_tokens := account.spent_tokens;
                budget_usd := account.budget_usd; spent_usd := account.spent_usd;
                EXIT WHEN too_small;
            END IF;
        END LOOP;

        IF granted THEN
            -- Those who asked earlier and still wait count as served, so that requests are granted in order.
            -- The window is a second longer than a minute, since a provider's clock starts when the request arrives.
            IF limited THEN
                WITH others AS (
                    SELECT p.tokens,
                           p.state = 'waiting' AND p.touched_at > clock_timestamp() - interval '2 seconds'
                               AND p.asked_at < coalesce(
                                   (SELECT asked_at FROM retinue.permits WHERE permit_id = r.permit_id), 'infinity') AS ahead,
                           p.state = 'held' AND EXISTS (SELECT FROM retinue.attempts a
                               WHERE a.task_id = p.task_id AND a.number = p.attempt AND a.status = 'running') AS in_flight,
                           p.state <> 'waiting' AND p.touched_at > clock_timestamp() - interval '61 seconds' AS recent
                    FROM retinue.permits p WHERE p.model = r.model AND p.permit_id <> r.permit_id
                )
                SELECT (count(*) FILTER (WHERE in_flight OR ahead) >= r.concurrent
                        OR count(*) FILTER (WHERE recent OR ahead) >= r.requests_per_minute
                        OR nullif(sum(tokens) FILTER (WHERE recent OR ahead), 0) + r.tokens > r.tokens_per_minute
                       ) IS NOT TRUE
                INTO granted FROM others;
            END IF;
            INSERT INTO retinue.permits (permit_id, run_id, task_id, attempt, model, state, tokens, usd, most_tokens, most_usd)
            VALUES (r.permit_id, r.run_id, r.task_id, r.attempt, r.model,
                    CASE WHEN granted THEN 'held' ELSE 'waiting' END, r.tokens, r.usd, r.most_tokens, r.most_usd)
            ON CONFLICT (permit_id) DO UPDATE
            SET state = excluded.state, tokens = excluded.tokens, usd = excluded.usd,
                most_tokens = excluded.most_tokens, most_usd = excluded.most_usd, touched_at = clock_timestamp();
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;
