//! `abide run` against a Chat Completions server on loopback that answers at once. Each step has
//! 200 bytes of text and reads a file of 1 KiB.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
    time::Instant,
};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::program::{Lab, build, release_folder};

pub(super) fn measure(lab: &Lab) -> Result<()> {
    build(&["--package=abide"])?;
    std::fs::write(lab.scratch.path().join("file"), "r".repeat(1024))?;
    println!("\nthe command line and HTTP, start-up included");
    for steps in [100, 1000] {
        let runs = lab.repeat(|| run(lab, steps))?;
        println!("  1 x {steps}: {} steps/s", runs.spread("steps_per_s", 0));
    }
    Ok(())
}

fn run(lab: &Lab, steps: usize) -> Result<Value> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}/v1", listener.local_addr()?);
    let requests = Arc::new(AtomicUsize::new(0));
    let counter = requests.clone();
    thread::spawn(move || {
        for connection in listener.incoming().flatten() {
            let counter = counter.clone();
            // A connection that fails shows as a wrong count of requests.
            thread::spawn(move || serve(&connection, &counter, steps));
        }
    });
    let mut abide = Command::new(release_folder()?.join("abide"));
    abide.args(["run", "--json", "--model=openai-chat/m", "--base-url", &url]);
    abide.args(["--db", &lab.new_file()?, "Read until you are done."]);
    abide.env_clear().env("HOME", lab.scratch.path()).current_dir(lab.scratch.path());

    let began = Instant::now();
    let output = abide.output()?;
    let seconds = began.elapsed().as_secs_f64();
    ensure!(output.status.success(), "abide: {}", String::from_utf8_lossy(&output.stderr));
    ensure!(requests.load(Ordering::Relaxed) == steps + 1, "wrong count of requests");
    Ok(json!({ "steps_per_s": steps as f64 / seconds }))
}

fn serve(mut connection: &TcpStream, requests: &AtomicUsize, steps: usize) -> Result<()> {
    connection.set_nodelay(true)?;
    let mut reader = BufReader::new(connection);
    while !reader.fill_buf()?.is_empty() {
        let mut length = 0;
        for line in reader.by_ref().lines() {
            match line?.to_ascii_lowercase().as_str() {
                "" => break,
                line => {
                    length = line.strip_prefix("content-length: ").map_or(Ok(length), str::parse)?
                }
            }
        }
        std::io::copy(&mut reader.by_ref().take(length), &mut std::io::sink())?;
        let body = response(requests.fetch_add(1, Ordering::Relaxed), steps);
        let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream";
        let whole = format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        connection.write_all(whole.as_bytes())?;
    }
    Ok(())
}

fn response(step: usize, steps: usize) -> String {
    let function = json!({ "name": "read", "arguments": r#"{"path":"file"}"# });
    let call = json!({ "index": 0, "id": format!("call-{step}"), "function": function });
    let delta = if step < steps {
        json!({ "content": "t".repeat(200), "tool_calls": [call] })
    } else {
        json!({ "content": "done" })
    };
    let chunk = json!({ "choices": [{ "delta": delta, "finish_reason": "stop" }] });
    format!("data: {chunk}\n\ndata: [DONE]\n\n")
}
