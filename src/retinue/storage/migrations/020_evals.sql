-- An eval is a run whose team is named 'eval:' and the team that it tries. Sums leave it out, unless they name it.

CREATE OR REPLACE FUNCTION retinue.runs_in(teams text[], since timestamptz, until timestamptz, labels text[] DEFAULT NULL)
RETURNS SETOF retinue.runs LANGUAGE sql STABLE AS $$
    SELECT * FROM retinue.runs r
    WHERE ($1 IS NULL AND NOT starts_with(r.team, 'eval:') OR r.team = ANY ($1))
      AND ($2 IS NULL OR r.created_at >= $2) AND ($3 IS NULL OR r.created_at < $3)
      AND retinue.has_labels(r.labels, $4)
$$;
