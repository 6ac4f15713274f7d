//! Fallback models, and what their responses cost.

use abide_testkit::{CrashExplorer, Scenario, last_result};

use crate::harness::*;

scenarios![a_tree_is_priced_and_stops_at_its_budget, a_pdf_is_stored_once_and_a_bad_one_not_at_all];

async fn a_tree_is_priced_and_stops_at_its_budget(w: &World) {
    let task = tool_fn("task", "", |call: Context, _: Value| {
        std::future::ready(call.delegate(Task::new("Go")))
    });
    let node =
        w.node_with(|it| it.tool(task.delegates()).provider(w.model.clone().with_price(3))).await;
    node.session.configure(|setup| setup.cost_budget_micros = Some(900)).await.unwrap();
    w.script([calls([("task", "")]).usage(100, 0), work("a").usage(150, 50)]);
    assert_eq!(node.send("go").await.settled().await.unwrap(), None);

    let info = w.info().await;
    assert_eq!((info.usage.cost_micros, info.child_usage.cost_micros), (Some(300), Some(600)));
    assert_eq!((info.reason, w.requests()), (Some(Reason::CostBudget { micros: 900 }), 2));
}

async fn a_pdf_is_stored_once_and_a_bad_one_not_at_all(w: &World) {
    const PDF: &[u8] = b"%PDF-1.7 startxref %%EOF";
    let node = w.node().await;
    let cut_off = node.session.prompt("Read").pdf("a.pdf", PDF).pdf("b.pdf", &PDF[..9]).await;
    assert_eq!(cut_off.unwrap_err().kind(), ErrorKind::Invalid);
    assert_eq!(w.names().await, ["created"]);

    let twice = node.session.prompt("Read").pdf("a.pdf", PDF).pdf("b.pdf", PDF);
    twice.await.unwrap().outcome().await.unwrap();
    assert_eq!(w.store.blob_ids(w.session.id()).await.unwrap(), [Blob::new(PDF).id().clone()]);
    assert!(
        matches!(w.last_request().items().next(), Some(Item::User { pdfs, .. }) if pdfs.len() == 2)
    );
}

#[tokio::test]
async fn after_any_crash_each_step_is_under_the_model_that_wrote_it() {
    let set_up = async || {
        let first =
            ScriptedProvider::responding(|_| Reply::new().fail(FailureKind::Quota, "No credit"));
        let spare = ScriptedProvider::responding(|request| {
            let reply = Reply::new().reasoning("Hm", json!("spare's")).usage(10, 0);
            match last_result(request, "work") {
                Some(Ok(_)) => reply.text("Done"),
                _ => reply.call("work", json!({ "job": "a" })),
            }
        });
        let spare = spare.with_origin("scripted/spare").with_price(2);
        Scenario::new(first.with_price(1000))
            .tool(Jobs::default().tool("work"))
            .configure(move |it| it.fallback(spare.clone()))
            .prompt("go")
            .act(async |_, session| {
                assert_eq!(session.outcome("action-1").await?.text, "Done");
                for message in session.transcript().await? {
                    if let MessageBody::Assistant(step) = message.body {
                        assert_eq!(step.origin, "scripted/spare");
                    }
                }
                let usage = session.info().await?.usage;
                assert_eq!(usage.cost_micros, Some(2 * usage.total()));
                Ok(())
            })
    };
    assert!(CrashExplorer::new().explore(set_up).await.unwrap().runs > 20);
}
