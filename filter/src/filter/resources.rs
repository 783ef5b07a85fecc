//! The memory budget and the clock that a filter is given.

use std::sync::Arc;

use crate::window::Slots;
use crate::{Budget, Clock, Error, Spec};

/// What a filter needs from the program around it.
#[derive(Clone, Default)]
pub struct Resources {
    /// Where its memory is counted.
    pub budget: Budget,
    /// The time. Only a filter with a window needs it.
    pub clock: Option<Arc<dyn Clock>>,
}

impl Resources {
    /// A clock, and no limit on memory.
    pub fn with_clock(clock: impl Clock + 'static) -> Self {
        Self { clock: Some(Arc::new(clock)), ..Self::default() }
    }

    /// Which slots of a chain are current and live, by the clock.
    pub(super) fn slots(&self, spec: &Spec) -> Slots {
        match (&self.clock, spec.window) {
            (Some(clock), Some(window)) => Slots::at(&**clock, window),
            _ => Slots::default(),
        }
    }

    pub(super) fn check_suits(&self, spec: &Spec) -> Result<(), Error> {
        if spec.window.is_some() && self.clock.is_none() { Err(Error::NoClock) } else { Ok(()) }
    }
}
