-- Who may use the console. A token is 256 random bits, so a plain SHA-256 is enough to keep it from a reader here.
CREATE TABLE retinue.tokens (
    name       text PRIMARY KEY,
    role       text NOT NULL CONSTRAINT known_role CHECK (role IN ('viewer', 'reviewer', 'operator')),
    digest     text NOT NULL UNIQUE,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
