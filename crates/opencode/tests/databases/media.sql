-- opencode 2.2.5 wrote these rows with a scripted model and `experimental.media_blob`.
-- Only the columns that Abide reads are kept, and the directory is renamed.
CREATE TABLE migration (id);
INSERT INTO migration VALUES
('20260127222353_familiar_lady_ursula'),
('20260211171708_add_project_commands'),
('20260213144116_wakeful_the_professor'),
('20260225215848_workspace'),
('20260227213759_add_session_workspace_id'),
('20260228203230_blue_harpoon'),
('20260303231226_add_workspace_fields'),
('20260309230000_move_org_to_state'),
('20260312043431_session_message_cursor'),
('20260323234822_events'),
('20260410174513_workspace-name'),
('20260413175956_chief_energizer'),
('20260423070820_add_icon_url_override'),
('20260427172553_slow_nightmare'),
('20260428004200_add_session_path'),
('20260501142318_next_venus'),
('20260504145000_add_sync_owner'),
('20260507164347_add_workspace_time'),
('20260510033149_session_usage'),
('20260511000411_data_migration_state'),
('20260511173437_session-metadata'),
('20260601010001_normalize_storage_paths'),
('20260601202201_amazing_prowler'),
('20260602002951_lowly_union_jack'),
('20260602182828_add_project_directories'),
('20260603001617_session_message_projection_indexes'),
('20260603040000_session_message_projection_order'),
('20260603141458_session_input_inbox'),
('20260603160727_jittery_ezekiel_stane'),
('20260604172448_event_sourced_session_input'),
('20260605003541_add_session_context_snapshot'),
('20260605042240_add_context_epoch_agent'),
('20260611035744_credential'),
('20260611192811_lush_chimera'),
('20260612174303_project_dir_strategy'),
('20260622142730_simplify_session_context_epoch'),
('20260622170816_reset_v2_session_state'),
('20260622202450_simplify_session_input'),
('20260804233008_loose_psylocke'),
('20260805200742_import_legacy_credentials'),
('20260808023530_workspace_domain'),
('20260811161259_execution_claim_attempts'),
('20260812181746_session_inbox'),
('20260812213948_worktree'),
('20260819222447_session_viewed_state'),
('20260823191254_nullable_workspace_binding'),
('20260910120000_clear_v1_session_permission'),
('20260923013825_project_time_active'),
('20261007190000_azure_cli_external_credential'),
('20261010180456_project_time_archived'),
('20261024002554_session_allowance'),
('20261024175301_drop_session_allowance'),
('20261025123711_blob'),
('20261025154125_drop_session_pending'),
('20261026223005_schedule'),
('20261029002625_session_part'),
('20261029073502_session_time_busy'),
('20261029165540_schedule_checks'),
('20261030054400_job');
CREATE TABLE session_v2 (id, directory, title, revert, time_created);
INSERT INTO session_v2 VALUES
('ses_media', '/srv/app', 'ses_media', NULL, 1798276789838),
('ses_no_model', '/srv/app', NULL, NULL, 1798276792025);
CREATE TABLE session_message (id, session_id, type, seq, time_created, data);
INSERT INTO session_message VALUES
('msg_2b1a6374b001OK8eQMnN4KLCch', 'ses_media', 'user', 4, 1798276791668, '{"time":{"created":1798276791668},"text":"Use the tools","files":[{"mime":"image/png","source":{"type":"uri","uri":"file:///srv/app/dot.png"},"name":"dot.png","uri":"media:b1ff9c8ea3a780bad09b346c423d2d0e46815926879b18e841d928376a946640"},{"mime":"text/plain","source":{"type":"uri","uri":"file:///srv/app/notes.txt"},"name":"notes.txt","uri":"media:e0caefe9dbd4bc56e05b379569210b208444c5bea7daadb72ef64641b8df767f"}]}'),
('msg_2b1a63d91001XzJHNn6ZXbfKM7', 'ses_media', 'assistant', 5, 1798276791717, '{"time":{"created":1798276791717,"streamed":1798276791858,"completed":1798276791961},"agent":"build","model":{"id":"m","providerID":"local","variant":"default"},"content":[{"type":"reasoning","text":"Hm.","native":{"reasoningField":"reasoning_content"},"time":{"created":1798276791749,"completed":1798276791797}},{"type":"text","text":"Looking."},{"type":"tool","id":"call_shell_0","name":"shell","executed":false,"state":{"status":"completed","input":{"command":"echo hello"},"content":[{"type":"text","text":"hello\n"}],"metadata":{"status":"completed","truncated":false,"exit":0}},"time":{"created":1798276791767,"ran":1798276791812,"completed":1798276791954}},{"type":"tool","id":"call_read_1","name":"read","executed":false,"state":{"status":"error","input":{"path":"missing.txt"},"error":{"type":"tool.execution","message":"File not found: missing.txt"}},"time":{"created":1798276791775,"ran":1798276791820,"completed":1798276791925}},{"type":"tool","id":"call_read_2","name":"read","executed":false,"state":{"status":"completed","input":{"path":"dot.png"},"content":[{"type":"text","text":"Image read successfully"},{"type":"file","uri":"media:b1ff9c8ea3a780bad09b346c423d2d0e46815926879b18e841d928376a946640","mime":"image/png","name":"dot.png"}],"metadata":{"truncated":false}},"time":{"created":1798276791778,"ran":1798276791840,"completed":1798276791935}}],"finish":"tool-calls","rawFinish":"tool_calls","cost":0,"tokens":{"input":60,"output":10,"reasoning":0,"cache":{"read":40,"write":0}}}'),
('msg_2b1a63eab001qasaJF75KK7Hmr', 'ses_media', 'assistant', 24, 1798276791988, '{"time":{"created":1798276791988,"streamed":1798276792009,"completed":1798276792011},"agent":"build","model":{"id":"m","providerID":"local","variant":"default"},"content":[{"type":"text","text":"Hello."}],"finish":"stop","rawFinish":"stop","cost":0,"tokens":{"input":60,"output":10,"reasoning":0,"cache":{"read":40,"write":0}}}'),
('msg_2b1a63ed0001I0yfAXHjKFi7yu', 'ses_media', 'idle', 29, 1798276792016, '{"time":{"created":1798276792016},"outcome":"succeeded"}'),
('msg_2b1a63ee0001wBOHRebzC7fRV1', 'ses_no_model', 'user', 4, 1798276792042, '{"time":{"created":1798276792042},"text":"Anyone"}'),
('msg_2b1a63ef1001ZdVX5GjFLyv3Ic', 'ses_no_model', 'idle', 5, 1798276792049, '{"time":{"created":1798276792049},"outcome":"failed","error":{"type":"provider.no-route","message":"Model unavailable: none/m"}}');
CREATE TABLE session_part (message_id, ordinal, time_created, data);
CREATE TABLE session_inbox (id, session_id, type, payload, delivery, enqueued_seq, time_created);
CREATE TABLE blob (hash, data);
INSERT INTO blob VALUES
('b1ff9c8ea3a780bad09b346c423d2d0e46815926879b18e841d928376a946640', X'89504E470D0A1A0A0000000D4948445200000001000000010802000000907753DE0000000C49444154789C63F8CFC0000003010100C9FE92EF0000000049454E44AE426082'),
('e0caefe9dbd4bc56e05b379569210b208444c5bea7daadb72ef64641b8df767f', X'427579206D696C6B2E0A');
