-- Adds `retinue.reserve`, and replaces the `retinue.apply` of migration 002 with a quicker one.

-- While a request is in flight, the most that it can cost is held against budgets. `tokens` and `usd` are what it is
-- likely to cost, which counts against its model's limit, and stands if the request is lost.
ALTER TABLE retinue.permits ADD COLUMN most_tokens bigint, ADD COLUMN most_usd float8;

-- The part of `input_tokens` that a provider read from its cache.
ALTER TABLE retinue.calls ADD COLUMN cached_tokens bigint NOT NULL DEFAULT 0;
ALTER TABLE retinue.tasks ADD COLUMN cached_tokens bigint NOT NULL DEFAULT 0;
ALTER TABLE retinue.runs ADD COLUMN cached_tokens bigint NOT NULL DEFAULT 0;
ALTER TABLE retinue.tallies ADD COLUMN cached_tokens bigint NOT NULL DEFAULT 0;

-- This view and this function are those of migrations 001 and 003, with that column at the end.
CREATE OR REPLACE VIEW retinue.run_states AS
SELECT r.run_id, r.trace_id, r.lineage, r.team, r.root_id, r.forked_from, r.schedule, r.task_queue, r.budget_tokens,
       r.budget_usd, r.input_tokens, r.output_tokens, r.usd, r.created_at, r.forgotten_at,
       t.revision, t.input, t.output, t.error, t.error_type, t.definition, t.options, t.head, t.out_of_budget,
       t.started_at, t.updated_at, t.ended_at,
       CASE WHEN t.status = 'running'
                 AND EXISTS (SELECT FROM retinue.reviews v WHERE v.run_id = r.run_id AND v.decision IS NULL)
            THEN 'needs_review' ELSE t.status END AS status,
       r.cached_tokens
FROM retinue.runs r JOIN retinue.tasks t ON t.task_id = r.root_id;

CREATE OR REPLACE FUNCTION retinue.tally(root text) RETURNS SETOF retinue.tallies
LANGUAGE plpgsql STABLE ROWS 5 SET enable_seqscan = off SET jit = off AS $$
BEGIN
    RETURN QUERY
    SELECT root, 'agent', agent, agent, version, count(*), count(*) FILTER (WHERE status IN ('succeeded', 'failed', 'timed_out')),
           count(*) FILTER (WHERE status IN ('failed', 'timed_out')), count(*) FILTER (WHERE retry_count > 0),
           sum(retry_count), sum(input_tokens)::bigint, sum(output_tokens)::bigint, sum(usd),
           array_agg((SELECT date_part('epoch', max(a.ended_at - a.started_at))::float4 FROM retinue.attempts a
                      WHERE a.task_id = t.task_id AND a.status IN ('succeeded', 'suspended'))
           ) FILTER (WHERE status = 'succeeded'), sum(cached_tokens)::bigint
    FROM retinue.tasks t WHERE root_id = root AND attempt > 0 GROUP BY agent, version
    UNION ALL
    SELECT root, c.kind, t.agent, c.name, '', count(*), count(*), count(*) FILTER (WHERE c.format = 'error'),
           count(*) FILTER (WHERE again), count(*) FILTER (WHERE again),
           sum(c.input_tokens)::bigint, sum(c.output_tokens)::bigint, coalesce(sum(c.usd), 0),
           array_agg(date_part('epoch', c.ended_at - c.started_at)::float4) FILTER (WHERE c.format <> 'error'),
           sum(c.cached_tokens)::bigint
    FROM retinue.tasks t CROSS JOIN LATERAL (
        SELECT *, lag(format) OVER (PARTITION BY position ORDER BY n) = 'error' AS again FROM retinue.calls
        WHERE task_id = t.task_id AND attempt > 0 AND kind IN ('tool', 'model')) c
    WHERE t.root_id = root AND t.attempt > 0 GROUP BY c.kind, t.agent, c.name
    UNION ALL
    SELECT root, 'execution', '', '', '', 0, 0, 0, 0, 0, 0, 0, 0, NULL, 0;
END $$;

-- Reserves the most that each of a batch of model requests can cost. `journal/budgets.py` builds the requests.
--
-- A request is granted if it fits the budgets of its task and its run and the limits of its model, beside all that
-- is reserved. If it does not fit a budget, the answer describes that budget, and is `crowded` if only the requests
-- in flight are in the way.
-- Only those who reserve take these locks: a commit settles a reservation and counts its spend in one step.
CREATE FUNCTION retinue.reserve(requests jsonb) RETURNS TABLE (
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
        most_tokens bigint, most_usd float8, concurrent bigint, requests_per_minute bigint, tokens_per_minute bigint
    ) LOOP
        granted := true;
        scope := NULL;
        crowded := false;
        limited := coalesce(r.concurrent, r.requests_per_minute, r.tokens_per_minute) IS NOT NULL;

        -- A reservation whose attempt was lost counts as spent, since the provider may have billed it.
        FOR account IN
            WITH unsettled AS (
                SELECT p.task_id = r.task_id AS own, p.tokens, p.usd, p.most_tokens, p.most_usd, p.state = 'held' AND (
                    SELECT a.status = 'running' FROM retinue.attempts a WHERE a.task_id = p.task_id AND a.number = p.attempt
                ) AS in_flight
                FROM retinue.permits p
                WHERE p.run_id = r.run_id AND p.state IN ('held', 'lost') AND p.permit_id <> r.permit_id
                OFFSET 0  -- so that each attempt is looked up once, and not for each sum below
            ), accounts AS (
                SELECT 'run' AS scope, budget_tokens, budget_usd, input_tokens + output_tokens AS tokens, usd
                FROM retinue.runs WHERE run_id = r.run_id
                UNION ALL
                SELECT 'task', budget_tokens, budget_usd, input_tokens + output_tokens, usd
                FROM retinue.tasks WHERE task_id = r.task_id
            )
            SELECT a.scope, a.budget_tokens, a.budget_usd, sums.* FROM accounts a, LATERAL (
                SELECT (a.tokens + coalesce(sum(u.tokens) FILTER (WHERE NOT in_flight), 0))::bigint AS spent_tokens,
                       a.usd + coalesce(sum(u.usd) FILTER (WHERE NOT in_flight), 0) AS spent_usd,
                       coalesce(sum(coalesce(u.most_tokens, u.tokens)) FILTER (WHERE in_flight), 0)::bigint AS reserved_tokens,
                       coalesce(sum(coalesce(u.most_usd, u.usd)) FILTER (WHERE in_flight), 0) AS reserved_usd
                FROM unsettled u WHERE a.scope = 'run' OR u.own) sums
            WHERE a.budget_tokens IS NOT NULL OR a.budget_usd IS NOT NULL ORDER BY a.scope DESC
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

-- The one way to change a task: state and events together, for a whole batch, in a single statement.
-- `storage/change.py` builds the changes. With `again`, the batch may have been committed before its answer was lost.
-- The events of the whole batch are inserted at once, and each run's row is updated once.
CREATE OR REPLACE FUNCTION retinue.apply(
    changes jsonb, again boolean, locked text[],
    run_ids text[], digests text[], key_id text, sizes bigint[], bodies bytea[]
) RETURNS TABLE (applied boolean, status text, attempt int, head text, paused text) LANGUAGE plpgsql AS $$
#variable_conflict use_column
DECLARE
    c jsonb;
    found_task record;
    t retinue.tasks;
    k retinue.calls;
    e retinue.events;
    given jsonb;
    new_events retinue.events[] := '{}';
    spenders text[] := '{}';
    paid_calls retinue.calls[] := '{}';
BEGIN
    PERFORM retinue.lock_runs(locked);
    IF changes @> '[{"effect": {"state": "started"}}]' THEN
        PERFORM retinue.lock_ledgers(changes);  -- migration 008 has the ledger's functions
    END IF;
    PERFORM retinue.keep(run_ids, digests, key_id, sizes, bodies);
    FOR c IN SELECT jsonb_array_elements(changes) LOOP
        applied := true;
        IF c ? 'create' THEN
            INSERT INTO retinue.tasks (
                task_id, run_id, root_id, parent_id, revision, depth, key, agent, kind, step, identity, definition,
                version, options, model, input, max_retries, pause_requested, budget_tokens, budget_usd)
            SELECT task_id, run_id, root_id, parent_id, revision, depth, key, agent, kind, step, identity, definition,
                   version, options, model, input, max_retries, pause_requested, budget_tokens, budget_usd
            FROM jsonb_populate_record(NULL::retinue.tasks, c -> 'create') ON CONFLICT DO NOTHING;
            applied := FOUND;
        END IF;

        SELECT own AS task, (SELECT root.status FROM retinue.tasks root WHERE root.task_id = own.root_id) AS run_status
        INTO found_task FROM retinue.tasks own WHERE own.task_id = c ->> 'task_id';
        IF NOT FOUND THEN  -- archived under a late writer
            applied := false; status := 'cancelled'; attempt := 0; head := ''; paused := NULL;
            RETURN NEXT;
            CONTINUE;
        END IF;
        t := found_task.task;
        paused := CASE WHEN found_task.run_status = 'paused' THEN 'run' WHEN t.pause_requested THEN 'task' END;

        IF again THEN
            IF EXISTS (SELECT FROM retinue.events WHERE task_id = t.task_id AND event_id = c #>> '{events,0,event_id}') THEN
                applied := true; status := t.status; attempt := t.attempt; head := t.head;
                RETURN NEXT;
                CONTINUE;
            END IF;
        END IF;

        applied := applied
            AND (NOT c ? 'fence' OR t.attempt = (c ->> 'fence')::int)
            AND (NOT c ? 'expect' OR c -> 'expect' ? t.status)
            AND (NOT c ? 'unless_paused' OR paused IS NULL);
        IF applied AND c #>> '{effect,state}' = 'started' THEN
            applied := retinue.ledger_unchanged(t, c -> 'effect');
        END IF;

        IF applied THEN
            IF c ? 'set' THEN
                t := jsonb_populate_record(t, c -> 'set');
            END IF;
            IF c ? 'end_attempt' THEN
                UPDATE retinue.attempts
                SET status = c #>> '{end_attempt,status}', error = c #>> '{end_attempt,error}',
                    error_type = c #>> '{end_attempt,error_type}', ended_at = clock_timestamp()
                WHERE task_id = t.task_id AND status = 'running';
            END IF;
            IF c ? 'begin_attempt' THEN
                INSERT INTO retinue.attempts (task_id, number, status, worker_id, task_token, dispatched_at)
                SELECT t.task_id, t.attempt, 'running', worker_id, task_token, dispatched_at
                FROM jsonb_populate_record(NULL::retinue.attempts, c -> 'begin_attempt');
            END IF;
            IF c ? 'discard' THEN
                UPDATE retinue.calls SET replay = false WHERE task_id = t.task_id AND c -> 'discard' ? position;
            END IF;
            IF c ? 'effect' THEN
                PERFORM retinue.write_effect(t, c -> 'effect');
            END IF;
        END IF;

        -- With 'witness', what a superseded attempt did and spent stays on record, but out of the journal.
        IF applied OR c ? 'witness' THEN
            FOR i IN 0 .. coalesce(jsonb_array_length(c -> 'calls'), 0) - 1 LOOP
                k := jsonb_populate_record(NULL::retinue.calls, c -> 'calls' -> i);
                INSERT INTO retinue.calls (
                    task_id, attempt, position, kind, name, basis, effect, arguments, result, format, reasoning,
                    replay, heritable, input_tokens, cached_tokens, output_tokens, usd, started_at, ended_at)
                VALUES (t.task_id, k.attempt, k.position, k.kind, k.name, k.basis, k.effect, k.arguments, k.result,
                        k.format, k.reasoning, k.replay AND applied, k.heritable, k.input_tokens, k.cached_tokens,
                        k.output_tokens, k.usd, k.started_at, k.ended_at);
                IF k.input_tokens + k.output_tokens > 0 THEN
                    t.input_tokens := t.input_tokens + k.input_tokens;
                    t.cached_tokens := t.cached_tokens + k.cached_tokens;
                    t.output_tokens := t.output_tokens + k.output_tokens;
                    t.usd := t.usd + coalesce(k.usd, 0);
                    spenders := array_append(spenders, t.run_id);
                    paid_calls := array_append(paid_calls, k);
                END IF;
            END LOOP;
            FOR i IN 0 .. coalesce(jsonb_array_length(c -> 'permits'), 0) - 1 LOOP
                given := c -> 'permits' -> i;
                UPDATE retinue.permits
                SET state = given ->> 'state', tokens = coalesce((given ->> 'tokens')::bigint, tokens)
                WHERE permit_id = given ->> 'permit_id';
            END LOOP;
            FOR i IN 0 .. jsonb_array_length(c -> 'events') - 1 LOOP
                given := c -> 'events' -> i;
                e := jsonb_populate_record(NULL::retinue.events, given - 'payload');
                e.payload := (given ->> 'payload')::json;  -- the text as it was hashed
                e.status := coalesce(e.status, t.status);
                t.seq := t.seq + 1;
                t.head := encode(sha256(convert_to(
                    concat_ws(':', t.head, t.seq, e.status, given ->> 'entry'), 'UTF8')), 'hex');
                e.task_id := t.task_id; e.seq := t.seq; e.hash := t.head; e.run_id := t.run_id;
                e.parent_task_id := t.parent_id; e.task_key := t.key; e.agent := t.agent;
                new_events := array_append(new_events, e);
            END LOOP;
            UPDATE retinue.tasks
            SET status = t.status, output = t.output, error = t.error, error_type = t.error_type,
                reasoning = t.reasoning, confidence = t.confidence, review = t.review, attempt = t.attempt,
                retry_count = t.retry_count, stalls = t.stalls, pause_requested = t.pause_requested,
                out_of_budget = t.out_of_budget, budget_tokens = t.budget_tokens, budget_usd = t.budget_usd,
                reused_from = t.reused_from, input_tokens = t.input_tokens, output_tokens = t.output_tokens,
                cached_tokens = t.cached_tokens, usd = t.usd, seq = t.seq, head = t.head, updated_at = clock_timestamp(),
                started_at = coalesce(started_at, CASE WHEN t.status = 'running' THEN clock_timestamp() END),
                ended_at = coalesce(ended_at, CASE WHEN t.status IN
                    ('succeeded', 'failed', 'timed_out', 'cancelled', 'skipped') THEN clock_timestamp() END)
            WHERE task_id = t.task_id;
        END IF;
        status := t.status; attempt := t.attempt; head := t.head;
        RETURN NEXT;
    END LOOP;

    INSERT INTO retinue.events (
        task_id, seq, event_id, version, run_id, trace_id, parent_task_id, task_key, agent, attempt,
        event_type, timestamp, status, reasoning, payload, salt, body_digest, hash)
    SELECT task_id, seq, event_id, version, run_id, trace_id, parent_task_id, task_key, agent, attempt,
           event_type, timestamp, status, reasoning, payload, salt, body_digest, hash
    FROM unnest(new_events) WITH ORDINALITY ORDER BY ordinality;
    IF cardinality(spenders) > 0 THEN
        UPDATE retinue.runs r
        SET (input_tokens, output_tokens, cached_tokens, usd) = (
            SELECT r.input_tokens + sum(p.input_tokens), r.output_tokens + sum(p.output_tokens),
                   r.cached_tokens + sum(p.cached_tokens), r.usd + coalesce(sum(p.usd), 0)
            FROM unnest(paid_calls) WITH ORDINALITY p WHERE spenders[ordinality] = r.run_id)
        WHERE r.run_id = ANY (spenders);
    END IF;
END $$;
