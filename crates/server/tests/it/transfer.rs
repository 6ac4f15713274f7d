use abide_runner::Setup;
use serde_json::json;

use crate::harness::{App, call, request};

#[tokio::test]
async fn an_import_gets_the_servers_set_up_and_starts_no_work() {
    let source = App::new().await;
    let wide = |setup: &mut Setup| drop(setup.settings.insert("allow".into(), json!(["*"])));
    let session = source.runtime.session("t").directory("/").setup(wide).await.unwrap();
    source.model.push(call("refund", "7"));
    session.prompt("Go").await.unwrap().settled().await.unwrap();
    let file = source.export("t").await;

    let mut ours = Setup::default();
    ours.directory = Some("/srv/app".into());
    let target = App::with(|runtime| runtime, |server| server.setup(ours.clone())).await;
    let import = async |id: &str, file: &str| {
        target.send(request("POST", &format!("/v1/sessions/{id}/import")), file.to_owned()).await
    };
    assert!(
        import("t", &file[..file.len() - 9]).await.is(400, "invalid-request").contains("truncated")
    );
    // The id in the path is the one whose rights were checked.
    assert!(import("u", &file).await.is(400, "invalid-request").contains("session t, not u"));
    assert_eq!(target.column("/v1/sessions?", "id").await, ["s"]);

    let imported = import("t", &file).await.ok();
    assert_eq!((&imported["status"], &imported["writable"]), (&json!("idle"), &json!(true)));
    assert_eq!(import("t", &file).await.ok(), imported);
    let stored = target.runtime.find("t").await.unwrap().info().await.unwrap();
    assert_eq!(stored.profile.setup, ours);
    assert_eq!(target.column("/v1/sessions/t/messages?", "type").await, ["user", "assistant"]);
    assert!(target.column("/v1/requests?", "id").await.is_empty());
    assert!(target.model.requests().is_empty());
}
