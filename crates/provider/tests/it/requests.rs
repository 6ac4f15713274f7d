//! What holds for the requests of every protocol.

use abide_domain::ports::StoreError;
use abide_provider::Protocol;
use abide_schema::{Assistant, Blob, Image, MessageBody, Part, Prompt, ToolOutput};
use serde_json::json;

use crate::harness::{Ask, KEY, Shelf, ask, assistant, call, sse, text, user};

fn each() -> impl Iterator<Item = Ask> {
    Protocol::ALL.iter().copied().map(ask)
}

/// The header of a PNG file, padded to `length`.
pub(crate) fn png(side: u32, length: usize) -> Blob {
    let side = side.to_be_bytes();
    let mut bytes = [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR".as_slice(), &side, &side].concat();
    bytes.resize(length, 0);
    Blob::new(bytes)
}

fn showing(ask: Ask, blob: &Blob, shelf: Result<Vec<Blob>, StoreError>) -> Ask {
    let image = Image::new(blob, "image/jpeg");
    let mut prompt = Prompt::new("Look");
    prompt.images.push(image.clone());
    let output = ToolOutput::from("Seen").with_image(image);
    let history = [
        MessageBody::user("p".parse().unwrap(), prompt),
        assistant([call("a", "", output), call("b", "", "3")]),
    ];
    Ask { blobs: Shelf(shelf), ..ask.history(history) }
}

#[tokio::test]
async fn each_protocol_has_its_path_and_headers() {
    let bearer = format!("authorization: Bearer {KEY}");
    let own = format!("x-api-key: {KEY}");
    let cases = [
        (Protocol::OpenAiChat, json!({}), vec!["POST /v1/chat/completions ", &bearer]),
        (
            Protocol::OpenAi,
            json!({"api_version": "v"}),
            vec!["POST /v1/responses?api-version=v ", &bearer],
        ),
        (
            Protocol::Anthropic,
            json!({}),
            vec!["POST /v1/messages ", &own, "anthropic-version: 2023-06-01"],
        ),
        (
            Protocol::Anthropic,
            json!({"api_version": "v", "betas": ["a", "b"]}),
            vec!["anthropic-version: v", "anthropic-beta: a,b"],
        ),
    ];
    for (protocol, options, lines) in cases {
        let head = ask(protocol).options(options).received().await.head;
        assert!(lines.iter().all(|line| head.contains(line)), "{head}");
    }
}

#[tokio::test]
async fn blanks_broken_arguments_and_bad_ids_give_a_valid_request() {
    let history = [
        user(" "),
        assistant([text(" \n")]),
        user("Hi"),
        assistant([call("same", r#"{"x": "cut"#, ""), call("same", "[]", " ")]),
        assistant([call("same", "", "3"), call("functions.add:0", "", "3"), call("", "", "3")]),
        assistant([call(&"x".repeat(65), "", "3")]),
    ];
    for ask in each() {
        let conversation = ask.history(history.clone()).conversation().await.to_string();
        assert_eq!(conversation.matches(r#""name":"add""#).count(), 6, "{conversation}");
    }
}

#[tokio::test]
async fn the_user_speaks_first_last_and_between_two_answers() {
    for ask in each() {
        let history = [assistant([text("One")]), assistant([text("Two")])];
        let conversation = ask.clone().history(history).conversation().await;
        let roles: Vec<_> = conversation.as_array().unwrap().iter().map(|it| &it["role"]).collect();
        assert_eq!(roles, ["user", "assistant", "user", "assistant", "user"]);
        assert_eq!(ask.history([]).conversation().await[0]["role"], "user");
    }
}

#[tokio::test]
async fn a_change_of_context_is_appended() {
    for (ask, role) in each().zip(["user", "developer", "user"]) {
        let history = [user("Hi"), MessageBody::System { text: "It is Tuesday.".into() }];
        let conversation = ask.history(history).conversation().await;
        assert_eq!(conversation[1]["role"], role);
        assert!(conversation[1].to_string().contains("It is Tuesday."));
    }
}

#[tokio::test]
async fn forbidding_tools_changes_only_the_end_of_the_body() {
    for (ask, none) in each().zip([r#"{"type":"none"}"#, r#""none""#, r#""none""#]) {
        let free = ask.received().await.body;
        let forbidden = ask.with(|request| request.forbid_tools = true);
        let expected = format!(r#"{},"tool_choice":{none}}}"#, &free[..free.len() - 1]);
        assert_eq!(forbidden.received().await.body, expected);

        let toolless = forbidden.with(|request| request.tools = [].into()).body().await;
        assert_eq!((toolless.get("tools"), toolless.get("tool_choice")), (None, None));
    }
}

#[tokio::test]
async fn calls_in_the_history_outlive_the_last_tool() {
    for ask in each() {
        let ask = ask.history([user("Hi"), assistant([call("a", "", "3")])]);
        let body = ask.with(|request| request.tools = [].into()).body().await;
        assert!(body["tool_choice"].to_string().contains("none"), "{body}");
    }
}

#[tokio::test]
async fn images_are_sent_under_their_real_type() {
    let blob = png(1, 24);
    let data = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAAB";
    let url = format!("data:image/png;base64,{data}");
    let forms = [
        json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}),
        json!({"type": "input_image", "image_url": url, "detail": "auto"}),
        json!({"type": "image_url", "image_url": {"url": url}}),
    ];
    for (ask, form) in each().zip(forms) {
        let sent = showing(ask, &blob, Ok(vec![blob.clone()])).conversation().await.to_string();
        assert_eq!(sent.matches(&form.to_string()).count(), 2, "{sent}");
    }
}

#[tokio::test]
async fn an_image_that_cannot_be_sent_becomes_a_note() {
    let (small, wide, heavy) = (png(1, 24), png(8001, 24), png(1, 4 << 20));
    let svg = Blob::new(b"<svg xmlns='http://www.w3.org/2000/svg'/>".as_slice());
    let stored = |ask, blob: &Blob| showing(ask, blob, Ok(vec![blob.clone()]));
    let mut cases = vec![
        (stored(ask(Protocol::Anthropic), &wide), "it is too large"),
        (stored(ask(Protocol::Anthropic), &heavy), "it is too large"),
    ];
    for ask in each() {
        cases.extend([
            (showing(ask.clone(), &small, Ok(vec![])), "it is no longer stored"),
            (showing(ask.clone(), &small, Err(StoreError::Damaged("x".into()))), "it is damaged"),
            (stored(ask.clone(), &svg), "it is not a PNG"),
            (stored(ask.options(json!({"images": false})), &small), "this model takes no images"),
        ]);
    }
    for (ask, why) in cases {
        let sent = ask.conversation().await.to_string();
        assert!(!sent.contains("base64"), "{why}");
        assert_eq!(sent.matches(&format!("An image was left out: {why}")).count(), 2, "{sent}");
    }
}

#[tokio::test]
async fn a_store_that_is_away_is_worth_a_retry() {
    let away = Err(StoreError::Unavailable("locked".into()));
    let heard = showing(ask(Protocol::OpenAi), &png(1, 24), away).send(sse(&[])).await;
    assert!(heard.error.as_ref().unwrap().to_string().contains("locked"));
    assert_eq!(heard.trace(), "error Transient");
}

#[tokio::test]
async fn extra_fields_are_merged_in() {
    let extra = json!({
        "seed": 1, "stream_options": {"more": true}, "tools": [{"type": "novel"}], "temperature": null,
    });
    let ask = ask(Protocol::OpenAiChat).options(json!({"temperature": 1.0, "extra_body": extra}));
    let body = ask.body().await;
    assert_eq!(body["seed"], 1);
    assert_eq!(body["stream_options"], json!({"include_usage": true, "more": true}));
    assert_eq!(body["tools"][1], json!({"type": "novel"}));
    assert_eq!(body.get("temperature"), None);
}

#[tokio::test]
async fn a_long_conversation_is_sent_whole_and_its_images_are_read_once() {
    for protocol in Protocol::ALL {
        let mut prompt = Prompt::new("Look. ".repeat(50_000));
        prompt.images.push(Image::new(&png(1, 24), "image/png"));
        let answer = MessageBody::Assistant(Assistant::new("other/m", vec![Part::text("I see.")]));
        let history = [MessageBody::user("p".parse().unwrap(), prompt), answer, user("And now?")];
        let mut ask =
            ask(*protocol).history(history).with(|it| it.session = "long".parse().unwrap());
        let mut bodies = Vec::new();

        for blobs in [Ok(vec![png(1, 24)]), Err(StoreError::Unavailable("it is down".into()))] {
            ask.blobs = Shelf(blobs);
            bodies.push(ask.body().await);
        }

        assert!(bodies[0] == bodies[1] && bodies[0].to_string().len() > 300_000);
    }
}

#[tokio::test]
async fn a_pdf_is_sent_in_each_protocols_own_form() {
    let blob = Blob::new(*b"%PDF-");
    let mut prompt = Prompt::new("Read");
    prompt.pdfs.push(abide_schema::Pdf::new(&blob, "a.pdf"));
    let url = "data:application/pdf;base64,JVBERi0=";
    let source = json!({"type": "base64", "media_type": "application/pdf", "data": "JVBERi0="});
    for (protocol, place, expected) in [
        (Protocol::Anthropic, 0, json!({"type": "document", "source": source, "title": "a.pdf"})),
        (Protocol::OpenAi, 1, json!({"type": "input_file", "filename": "a.pdf", "file_data": url})),
        (
            Protocol::OpenAiChat,
            1,
            json!({"type": "file", "file": {"filename": "a.pdf", "file_data": url}}),
        ),
    ] {
        let mut ask =
            ask(protocol).history([MessageBody::user("p".parse().unwrap(), prompt.clone())]);
        ask.blobs = Shelf(Ok(vec![blob.clone()]));
        assert_eq!(ask.conversation().await[0]["content"][place], expected);
    }
}
