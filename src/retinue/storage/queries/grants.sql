-- name: rights
SELECT pg_has_role(r.oid, t.relowner, 'MEMBER') OR pg_has_role(r.oid, n.nspowner, 'MEMBER') AS owns,
       pg_has_role(t.relowner, 'USAGE') AS may_grant
FROM pg_roles r, pg_class t JOIN pg_namespace n ON n.oid = t.relnamespace
WHERE r.rolname = $role::text AND n.nspname = 'retinue' AND t.relname = 'events';

-- name: missing
-- A grant that its maker has no right to pass on gives only a warning.
SELECT format('GRANT CONNECT ON DATABASE %I TO %I', current_database(), $role::text)
WHERE NOT has_database_privilege($role::text::name, current_database(), 'CONNECT')
UNION ALL
SELECT format('GRANT USAGE ON SCHEMA retinue TO %I', $role::text)
WHERE NOT has_schema_privilege($role::text::name, 'retinue', 'USAGE');

-- name: worker_script
-- Events can be erased only together with an insert into `erasures`, and a snapshot can be neither changed nor
-- removed. Tokens can be checked, so that the console can run as this role too, but not made.
SELECT format($script$
    REVOKE ALL ON ALL TABLES IN SCHEMA retinue FROM %1$I;
    REVOKE ALL ON SCHEMA retinue FROM %1$I;
    GRANT CONNECT ON DATABASE %2$I TO %1$I;
    GRANT USAGE ON SCHEMA retinue TO %1$I;
    GRANT SELECT ON retinue.migrations, retinue.transitions, retinue.run_states, retinue.erasures, retinue.tokens,
        retinue.tallies, retinue.failed_tasks, retinue.register, retinue.untrusted TO %1$I;
    GRANT SELECT, INSERT ON retinue.events, retinue.snapshots, retinue.run_snapshots, retinue.executions,
        retinue.artifacts, retinue.calls TO %1$I;
    GRANT UPDATE (replay) ON retinue.calls TO %1$I;
    GRANT SELECT, INSERT, UPDATE ON retinue.runs, retinue.tasks, retinue.attempts, retinue.effects, retinue.reviews,
        retinue.messages, retinue.waits TO %1$I;
    GRANT SELECT, INSERT, UPDATE, DELETE ON retinue.permits, retinue.notices, retinue.workers, retinue.traces TO %1$I;
    GRANT SELECT, INSERT, UPDATE, DELETE ON retinue.listeners, retinue.pieces, retinue.notifications TO %1$I;
    GRANT SELECT, INSERT ON retinue.search_index TO %1$I;
    GRANT SELECT, UPDATE, DELETE ON retinue.search_backlog TO %1$I;
    GRANT USAGE ON SEQUENCE retinue.events_n_seq TO %1$I;
$script$, $role::text, current_database());
