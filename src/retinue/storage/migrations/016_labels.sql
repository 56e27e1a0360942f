-- Labels, and the count of a run's failed tasks.

-- One entry a label. `storage/labels.py` says how an entry is written.
ALTER TABLE retinue.runs ADD COLUMN labels text[] NOT NULL DEFAULT '{}';
CREATE INDEX runs_by_label ON retinue.runs USING gin (labels) WITH (fastupdate = off);

CREATE FUNCTION retinue.label_name(entry text) RETURNS text LANGUAGE sql IMMUTABLE
AS $$ SELECT split_part(split_part($1, '=', 1), '*', 1) $$;

-- Whether a run has one of the `wanted` entries for each name among them.
CREATE FUNCTION retinue.has_each_name(labels text[], wanted text[]) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT bool_and(found) FROM (
        SELECT bool_or(entry = ANY ($1)) AS found FROM unnest($2) entry GROUP BY retinue.label_name(entry)) names
$$;

-- Postgres inlines this, and so can use the index. A `wanted` of null lets every run through.
CREATE FUNCTION retinue.has_labels(labels text[], wanted text[]) RETURNS boolean LANGUAGE sql IMMUTABLE
AS $$ SELECT $2 IS NULL OR $1 && $2 AND retinue.has_each_name($1, $2) $$;

DROP FUNCTION retinue.runs_in;
CREATE FUNCTION retinue.runs_in(team text, since timestamptz, until timestamptz, labels text[] DEFAULT NULL)
RETURNS SETOF retinue.runs LANGUAGE sql STABLE AS $$
    SELECT * FROM retinue.runs r
    WHERE ($1 IS NULL OR r.team = $1) AND ($2 IS NULL OR r.created_at >= $2) AND ($3 IS NULL OR r.created_at < $3)
      AND retinue.has_labels(r.labels, $4)
$$;

-- The index does not name `status`, since every change of status would then have to update all indexes of `tasks`.
CREATE INDEX tasks_with_errors ON retinue.tasks (root_id) WHERE error_type <> 'skipped';

-- The tasks that failed for a reason of their own. A group that fails because a task in it did is not counted again.
CREATE VIEW retinue.failed_tasks AS
SELECT task_id, root_id FROM retinue.tasks
WHERE error_type <> 'skipped' AND status IN ('failed', 'timed_out') AND parent_id IS NOT NULL
  AND error_type NOT IN ('task_failed', 'TaskFailed')
  AND NOT (error_type = 'marked_wrong' AND kind IN ('team', 'group', 'loop'));

-- The view of migration 014, with two more columns at the end.
CREATE OR REPLACE VIEW retinue.run_states AS
SELECT r.run_id, r.trace_id, r.lineage, r.team, r.root_id, r.forked_from, r.schedule, r.task_queue, r.budget_tokens,
       r.budget_usd, r.input_tokens, r.output_tokens, r.usd, r.created_at, r.forgotten_at,
       t.revision, t.input, t.output, t.error, t.error_type, t.definition, t.options, t.head, t.out_of_budget,
       t.started_at, t.updated_at, t.ended_at,
       CASE WHEN t.status = 'running'
                 AND EXISTS (SELECT FROM retinue.reviews v WHERE v.run_id = r.run_id AND v.decision IS NULL)
            THEN 'needs_review' ELSE t.status END AS status,
       r.cached_tokens, coalesce(r.thread, r.schedule) AS thread, r.labels,
       (SELECT count(*) FROM retinue.failed_tasks f WHERE f.root_id = r.root_id) AS failed_tasks
FROM retinue.runs r JOIN retinue.tasks t ON t.task_id = r.root_id;
