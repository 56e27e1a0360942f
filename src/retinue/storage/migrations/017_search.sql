-- The index behind `--text`. Nothing here is part of the record: workers derive it, from content that is not encrypted.

-- The pieces of the words in a task's key, input, output and error. `inspection/search.py` makes them.
CREATE TABLE retinue.search_index (
    task_id text PRIMARY KEY REFERENCES retinue.tasks ON DELETE CASCADE,
    n       bigint NOT NULL,  -- the task's
    grams   tsvector NOT NULL
);
CREATE INDEX tasks_by_gram ON retinue.search_index USING gin (grams);

-- The executions that are not wholly in the index. A search reads the content of all their tasks.
CREATE TABLE retinue.search_backlog (
    root_id       text PRIMARY KEY REFERENCES retinue.tasks ON DELETE CASCADE,
    indexed_up_to bigint NOT NULL DEFAULT 0,  -- a task's `n`
    free_at       timestamptz NOT NULL DEFAULT now()  -- until then a worker has it; never, if it is encrypted
);
CREATE INDEX free_backlog ON retinue.search_backlog (free_at);

CREATE FUNCTION retinue.await_indexing() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog AS $$
BEGIN
    INSERT INTO retinue.search_backlog (root_id) VALUES (NEW.task_id);
    RETURN NULL;
END $$;
CREATE TRIGGER awaits_indexing AFTER INSERT ON retinue.tasks
FOR EACH ROW WHEN (NEW.parent_id IS NULL) EXECUTE FUNCTION retinue.await_indexing();

INSERT INTO retinue.search_backlog (root_id) SELECT root_id FROM retinue.runs;

-- The `n` of each task that may match, some twice. One that is marked as wrong has an error that came after indexing.
CREATE FUNCTION retinue.tasks_to_search(query tsquery) RETURNS SETOF bigint LANGUAGE sql STABLE AS $$
    SELECT n FROM retinue.search_index WHERE grams @@ $1
    UNION ALL
    SELECT t.n FROM retinue.search_backlog JOIN retinue.tasks t USING (root_id)
    UNION ALL
    SELECT n FROM retinue.tasks WHERE error_type = 'marked_wrong'
$$;
