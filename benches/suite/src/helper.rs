//! A process that answers each line of JSON with one. Whatever may crash or hang runs in such a process.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, Command, Stdio},
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
    time::Duration,
};

/// What came of a request.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Answer<T> {
    Done(T),
    /// It is not installed, or does not do this case.
    Unavailable(String),
    Failed(String),
}

impl<T> Answer<T> {
    pub fn done(&self) -> Option<&T> {
        if let Self::Done(value) = self { Some(value) } else { None }
    }

    pub fn required(self) -> Result<T> {
        match self {
            Self::Done(value) => Ok(value),
            Self::Unavailable(reason) | Self::Failed(reason) => anyhow::bail!(reason),
        }
    }
}

impl<T> From<Result<T>> for Answer<T> {
    fn from(result: Result<T>) -> Self {
        result.map_or_else(|error| Self::Failed(format!("{error:#}")), Self::Done)
    }
}

/// Starts its process when that is first needed, and again after it has died, hung or been stopped.
pub(crate) struct Helper {
    command: Command,
    process: Option<Process>,
}

struct Process {
    child: Child,
    answers: Receiver<String>,
}

impl Helper {
    pub fn new(mut command: Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        Self { command, process: None }
    }

    pub fn ask<T: DeserializeOwned>(&mut self, request: &impl Serialize, limit: Duration) -> Answer<T> {
        let mut process = match self.process.take().map_or_else(|| self.start(), Ok) {
            Ok(process) => process,
            Err(error) => return Answer::Unavailable(format!("{error:#}")),
        };
        // If it has died, the lack of an answer says so.
        let line = format!("{}\n", serde_json::json!(request));
        let _ = process.child.stdin.as_mut().map(|input| input.write_all(line.as_bytes()));
        match process.answers.recv_timeout(limit) {
            Ok(line) => match serde_json::from_str(&line) {
                Ok(answer) => {
                    self.process = Some(process);
                    answer
                }
                Err(error) => Answer::Failed(format!("{error}: {line}")),
            },
            Err(RecvTimeoutError::Timeout) => Answer::Failed(format!("no answer in {:.1} s", limit.as_secs_f64())),
            Err(RecvTimeoutError::Disconnected) => Answer::Failed("its process ended without an answer".into()),
        }
    }

    pub fn stop(&mut self) {
        self.process = None;
    }

    fn start(&mut self) -> Result<Process> {
        let spawned = self.command.spawn();
        let mut child = spawned.with_context(|| format!("cannot run {}", self.command.get_program().display()))?;
        let (output, (sender, answers)) = (child.stdout.take().context("it has no output")?, mpsc::channel());
        let lines = BufReader::new(output).lines();
        thread::spawn(move || lines.map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Ok(Process { child, answers })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        // One that is stuck in a driver may never end.
        for _ in 0..500 {
            if !matches!(self.child.try_wait(), Ok(None)) {
                return;
            }
            thread::sleep(Duration::from_millis(10));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_that_dies_or_hangs_is_reported_and_replaced() {
        let script =
            r#"while read -r it; do case $it in 1) exit;; 2) exec sleep 60;; *) echo "{\"done\": $it}";; esac; done"#;
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        let (mut helper, long) = (Helper::new(command), Duration::from_secs(60));
        assert_eq!(helper.ask::<u32>(&1, long), Answer::Failed("its process ended without an answer".into()));
        assert_eq!(helper.ask::<u32>(&2, Duration::from_millis(100)), Answer::Failed("no answer in 0.1 s".into()));
        assert_eq!(helper.ask(&3, long), Answer::Done(3));
        let missing = Helper::new(Command::new("/nonexistent/python")).ask::<u32>(&3, long);
        assert!(matches!(missing, Answer::Unavailable(reason) if reason.contains("/nonexistent/python")));
    }
}
