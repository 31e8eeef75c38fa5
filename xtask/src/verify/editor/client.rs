//! As much of an editor as it takes to ask a language server about one file.

use crate::verify::project::file_url;
use anyhow::{Context, Result, bail, ensure};
use lsp_server::{ErrorCode, Message, Notification, Request, Response};
use serde_json::{Value, json};
use std::{
    io::BufReader,
    path::Path,
    process::{Child, ChildStdin, Command, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
    time::Duration,
};

/// Longer than the build of the macros takes on a busy machine.
const PATIENCE: Duration = Duration::from_secs(900);

pub struct Client {
    server: Child,
    input: ChildStdin,
    output: Receiver<Message>,
    /// As a URL.
    pub file: String,
    /// Numbers the requests, and the file's versions.
    count: i32,
}

impl Client {
    /// Starts rust-analyzer with these settings, and waits until it has loaded the project that the file is in.
    pub fn open(server: &mut Command, project: &Path, file: &Path, settings: &Value) -> Result<Self> {
        let started = server.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut server = started.context("cannot start rust-analyzer")?;
        let (input, output) = server.stdin.take().zip(server.stdout.take()).expect("both are piped");
        let (mut output, (sender, receiver)) = (BufReader::new(output), mpsc::channel());
        thread::spawn(move || {
            std::iter::from_fn(|| Message::read(&mut output).ok()?).try_for_each(|message| sender.send(message).ok())
        });
        let mut client = Self { server, input, output: receiver, file: file_url(file), count: 0 };
        let capabilities = json!({ "experimental": { "serverStatusNotification": true } });
        let start =
            json!({ "rootUri": file_url(project), "capabilities": capabilities, "initializationOptions": settings });
        client.request("initialize", &start)?;
        client.notify("initialized", json!({}))?;
        let status = loop {
            if let Message::Notification(Notification { params, .. }) = client.receive()?
                && params["quiescent"] == true
            {
                break params;
            }
        };
        ensure!(status["health"] == "ok", "rust-analyzer cannot load the project: {}", status["message"]);
        let opened = json!({ "uri": client.file, "languageId": "rust", "version": 0, "text": "" });
        client.notify("textDocument/didOpen", json!({ "textDocument": opened }))?;
        Ok(client)
    }

    /// Makes `text` the file's, and asks about it. A `$` in it stands for the cursor.
    pub fn ask(&mut self, method: &str, text: &str) -> Result<Value> {
        let document = json!({ "uri": self.file, "version": self.count });
        let change = json!({ "textDocument": document, "contentChanges": [{ "text": text.replace('$', "") }] });
        self.notify("textDocument/didChange", change)?;
        let question = json!({ "textDocument": document, "position": cursor(text) });
        self.request(&format!("textDocument/{method}"), &question)
    }

    fn request(&mut self, method: &str, params: &Value) -> Result<Value> {
        self.count += 1;
        Message::from(Request::new(self.count.into(), method.into(), params)).write(&mut self.input)?;
        loop {
            let Message::Response(Response { response_result, .. }) = self.receive()? else { continue };
            let asks_again = [ErrorCode::ContentModified as i32, ErrorCode::ServerCancelled as i32];
            match response_result {
                Ok(answer) => return Ok(answer),
                Err(error) if asks_again.contains(&error.code) => return self.request(method, params),
                Err(error) => bail!("rust-analyzer failed in {method}: {}", error.message),
            }
        }
    }

    fn notify(&mut self, method: &str, params: Value) -> Result<()> {
        Ok(Message::from(Notification::new(method.into(), params)).write(&mut self.input)?)
    }

    fn receive(&self) -> Result<Message> {
        self.output.recv_timeout(PATIENCE).context("rust-analyzer does not answer")
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        drop(self.server.kill().and_then(|()| self.server.wait()));
    }
}

/// Where the `$` is, in text that is ASCII.
pub fn cursor(text: &str) -> Option<Value> {
    let (before, _) = text.split_once('$')?;
    Some(json!({ "line": before.matches('\n').count(), "character": before.rsplit('\n').next()?.len() }))
}
