//! A terminal to look at.

use std::process::Command;

use super::wait_until;

/// A tmux server of the test's own.
pub struct Tmux(pub tempfile::TempDir);

impl Tmux {
    pub fn run(&self, arguments: &[&str]) -> String {
        let output = Command::new("tmux")
            .args(["-u", "-f", "/dev/null", "-S"])
            .arg(self.0.path().join("socket"))
            .args(arguments)
            .output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    }

    pub fn wait_for(&self, words: &str) -> String {
        wait_until(&format!("the screen has {words:?}"), || {
            self.run(&["capture-pane", "-p"]).contains(words)
        });
        self.run(&["capture-pane", "-p"])
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        self.run(&["kill-server"]);
    }
}
