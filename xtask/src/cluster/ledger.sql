-- Who wrote what and when, as PostgreSQL saw it. A row commits with the write that it describes.
CREATE TABLE public.ledger (
    place bigserial,
    session_id bigint NOT NULL,
    deed text NOT NULL,
    node text NOT NULL DEFAULT current_setting('application_name'),
    time bigint NOT NULL DEFAULT extract(epoch FROM clock_timestamp()) * 1000
);

CREATE FUNCTION public.note_event() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO public.ledger (session_id, deed)
    VALUES (NEW.session_id, substring(NEW.type FROM '^session\.next\.(.*)\.\d+$'));
    RETURN NULL;
END $$;
CREATE TRIGGER note AFTER INSERT ON abide.event FOR EACH ROW EXECUTE FUNCTION public.note_event();

CREATE FUNCTION public.note_claim() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO public.ledger (session_id, deed)
    VALUES (coalesce(NEW.session_id, OLD.session_id), CASE
        WHEN TG_OP = 'INSERT' THEN 'take'
        WHEN TG_OP = 'DELETE' THEN 'release'
        WHEN NEW.token = OLD.token THEN 'renewal'
        WHEN NEW.owner = OLD.owner THEN 'take'
        WHEN OLD.expires_at <= extract(epoch FROM clock_timestamp()) * 1000 + 1 THEN 'takeover'
        ELSE 'theft'
    END);
    RETURN NULL;
END $$;
-- Not has_other_writer, which any node sets when it admits a prompt for the owner to find.
CREATE TRIGGER note AFTER INSERT OR UPDATE OF owner, token, expires_at OR DELETE
    ON abide.session_execution
    FOR EACH ROW EXECUTE FUNCTION public.note_claim();
