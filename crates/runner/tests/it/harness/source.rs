//! A context source that says what a scenario tells it to.

use std::sync::{Arc, Mutex};

use abide_runner::{BoxError, ContextSource, Profile, async_trait};

type Value = Result<Option<&'static str>, &'static str>;

#[derive(Clone)]
pub struct Source(&'static str, Arc<Mutex<Value>>);

impl Source {
    pub fn new(key: &'static str, text: &'static str) -> Self {
        Self(key, Arc::new(Mutex::new(Ok(Some(text)))))
    }

    pub fn set(&self, value: Value) {
        *self.1.lock().unwrap() = value;
    }
}

#[async_trait]
impl ContextSource for Source {
    fn key(&self) -> &str {
        self.0
    }

    async fn read(&self, _: &Profile) -> Result<Option<String>, BoxError> {
        // A real source is seldom ready at once.
        tokio::task::yield_now().await;
        Ok((*self.1.lock().unwrap())?.map(Into::into))
    }
}
