use std::io::Cursor;

use abide_domain::ports::Blobs;
use abide_schema::{Blob, ToolOutput};
use abide_tools::Read;
use image::{ImageFormat, RgbImage};
use serde_json::json;

use crate::harness::Session;

async fn read(content: impl AsRef<[u8]>) -> String {
    let session = Session::new();
    session.put("f", content);
    session.text(&Read::default(), json!({"path": "f"})).await
}

/// Follows each page's own directions, and puts the text together again.
async fn read_all(session: &Session, path: &str) -> String {
    let mut input = json!({"path": path});
    let mut text = String::new();
    loop {
        let page = session.text(&Read::default(), input).await;
        assert!(page.len() < ToolOutput::INLINE_BYTES);
        for (_, line) in page.lines().filter_map(|line| line.split_once('\t')) {
            text.extend([line, "\n"]);
        }
        let Some((_, next)) = page.split_once("read again with ") else { return text };
        input = json!({"path": path});
        for argument in next.trim_end_matches("]\n").split(' ') {
            let (name, value) = argument.split_once('=').unwrap();
            input[name] = value.parse::<u64>().unwrap().into();
        }
        if input.get("column").is_some() {
            text.pop();
        }
    }
}

fn picture(width: u32, height: u32, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Vec::new();
    let image = RgbImage::from_fn(width, height, |x, y| [x as u8, y as u8, (x * y) as u8].into());
    image.write_to(&mut Cursor::new(&mut bytes), format).unwrap();
    bytes
}

#[tokio::test]
async fn an_ordinary_file_reads_like_a_clean_one() {
    for file in ["é\n\nb\n", "é\r\rb\r", "é\n\nb", "é\r\n\r\nb\r\n", "\u{feff}é\n\r\nb"] {
        assert_eq!(read(file).await, "1\té\n2\t\n3\tb\n");
    }
    assert_eq!(read("").await, "[empty file]");
}

#[tokio::test]
async fn another_encoding_is_never_passed_off_as_the_text() {
    assert!(read(b"caf\xe9").await.starts_with("1\tcaf\u{fffd}\n[not valid UTF-8"));
    let session = Session::new();
    session.put("f", b"\xff\xfea\0");
    session.refuses(&Read::default(), json!({"path": "f"}), "UTF-16").await;
}

#[tokio::test]
async fn offset_and_limit_pick_lines() {
    let (session, read) = (Session::new(), Read::default());
    session.put("f", "a\nb\nc\n");
    let page = session.text(&read, json!({"path": "f", "offset": 2, "limit": 1})).await;
    assert_eq!(page, "2\tb\n[more: read again with offset=3]\n");
    assert_eq!(session.text(&read, json!({"path": "f", "offset": 3, "limit": 1})).await, "3\tc\n");
    session.refuses(&read, json!({"path": "f", "offset": u64::MAX}), "ends at line 3").await;
    session.refuses(&read, json!({"path": "f", "column": 3}), "shorter than `column`").await;
}

#[tokio::test]
async fn pages_stay_inline_and_add_up_to_the_whole() {
    let session = Session::new();
    let many_lines: String = (0..9000).map(|n| format!("line number {n} of many\n")).collect();
    let long_lines = format!("short\n{}\nx{}\nend\n", "€".repeat(40_000), "😀".repeat(20_000));
    let invalid = [vec![0xff; 50_000], b"\n".to_vec()].concat();
    for content in [many_lines.into_bytes(), long_lines.into_bytes(), invalid, vec![b'\n'; 5000]] {
        let blob = Blob::new(content.clone());
        session.host.put(blob.clone()).await.unwrap();
        session.put("f", &content);
        for path in ["f".to_owned(), format!("blob:{}", blob.id())] {
            assert!(read_all(&session, &path).await == String::from_utf8_lossy(&content));
        }
    }
}

#[tokio::test]
async fn a_blob_needs_no_directory_and_may_hold_nul() {
    let (mut session, read) = (Session::new(), Read::default());
    session.profile.setup.directory = None;
    let blob = Blob::new(*b"a\0b");
    let input = json!({"path": format!("blob:{}", blob.id())});
    session.refuses(&read, input.clone(), "has no blob").await;
    session.host.put(blob).await.unwrap();
    assert_eq!(session.text(&read, input).await, "1\ta\0b\n");
    session.refuses(&read, json!({"path": "blob:12"}), "64 lower-case").await;
}

#[tokio::test]
async fn an_image_is_one_blob_and_no_text() {
    for format in [ImageFormat::Png, ImageFormat::Jpeg] {
        let (session, bytes) = (Session::new(), picture(30, 20, format));
        session.put("misnamed.txt", &bytes);
        let output = session.call(&Read::default(), json!({"path": "misnamed.txt"})).await.unwrap();
        assert_eq!(output.text, "[image of 30x20 pixels]");
        assert_eq!(output.images[0].media_type, format.to_mime_type());
        assert_eq!(session.host.get(&output.images[0].blob).await.unwrap(), Some(Blob::new(bytes)));
    }
}

#[tokio::test]
async fn a_large_image_is_scaled_down() {
    let session = Session::new();
    session.put("f", picture(4000, 10, ImageFormat::Png));
    let output = session.call(&Read::default(), json!({"path": "f"})).await.unwrap();
    assert_eq!(output.text, "[image of 4000x10 pixels, shown at 2000x5]");
    let blob = session.host.get(&output.images[0].blob).await.unwrap().unwrap();
    assert_eq!(image::load_from_memory(blob.bytes()).unwrap().width(), 2000);
}

#[tokio::test]
async fn a_truncated_image_never_enters_the_history() {
    let (session, read) = (Session::new(), Read::default());
    for (name, format) in [("png", ImageFormat::Png), ("jpeg", ImageFormat::Jpeg)] {
        let bytes = picture(100, 100, format);
        session.put(name, &bytes[..bytes.len() / 2]);
    }
    session.refuses(&read, json!({"path": "png"}), "cannot be shown").await;
    let output = session.call(&read, json!({"path": "jpeg"})).await.unwrap();
    assert!(output.text.contains("may be cut off"));
    let mended = session.host.get(&output.images[0].blob).await.unwrap().unwrap();
    assert!(mended.bytes().ends_with(b"\xff\xd9"));
}
