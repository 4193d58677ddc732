-- What the job server's /query route needs: psql --file schema.sql

CREATE TABLE visits (tenant text PRIMARY KEY, count bigint NOT NULL);

-- Stands for the storage behind a real database: each of `disks` serves one query at a time, in
-- `delay`. Beyond that many connections, queries wait for a lock and throughput stays level.
CREATE TABLE storage AS SELECT 4 AS disks, interval '5 ms' AS delay;
CREATE SEQUENCE next_disk;

CREATE FUNCTION count_visit(visitor text) RETURNS bigint LANGUAGE sql AS $$
  SELECT pg_advisory_xact_lock(nextval('next_disk') % disks) FROM storage;
  SELECT pg_sleep_for(delay) FROM storage;
  INSERT INTO visits VALUES (visitor, 1)
    ON CONFLICT (tenant) DO UPDATE SET count = visits.count + 1
    RETURNING count;
$$;
