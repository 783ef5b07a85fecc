//! A process that must not outlive the test or benchmark that started it.

use std::process::Child;

/// Kills its process when it is dropped.
pub struct KilledOnDrop(pub Child);

impl Drop for KilledOnDrop {
    fn drop(&mut self) {
        // It may have ended.
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
