//! Identifiers that are safe in a URL, a file name and a terminal.

use std::{fmt, str::FromStr, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::Seq;

/// The longest id, in characters.
pub const MAX_ID_LENGTH: usize = 128;

/// A string that cannot serve as an id.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "{excerpt:?} is not a valid {what}: use 1 to {MAX_ID_LENGTH} ASCII letters, digits or \
     `_ - . : @`, starting with a letter or digit"
)]
pub struct InvalidId {
    what: &'static str,
    excerpt: String,
}

fn check(what: &'static str, id: &str) -> Result<(), InvalidId> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "_-.:@".contains(c);
    if id.len() <= MAX_ID_LENGTH
        && id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id.chars().all(allowed)
    {
        Ok(())
    } else {
        Err(InvalidId { what, excerpt: id.chars().take(40).collect() })
    }
}

macro_rules! id {
    ($(#[$doc:meta])* $name:ident, $what:literal, $prefix:literal) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(Arc<str>);

        impl $name {
            /// The id that stands for these random bits.
            #[doc(hidden)]
            pub fn from_bits(bits: u128) -> Self {
                Self(format!("{}_{bits:032x}", $prefix).into())
            }

            /// The id as text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = InvalidId;

            fn from_str(id: &str) -> Result<Self, InvalidId> {
                check($what, id).map(|()| Self(id.into()))
            }
        }

        impl TryFrom<String> for $name {
            type Error = InvalidId;

            fn try_from(id: String) -> Result<Self, InvalidId> {
                id.parse()
            }
        }

        impl AsRef<str> for $name {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({
                    "type": "string",
                    "pattern": "^[A-Za-z0-9][A-Za-z0-9_.:@-]*$",
                    "maxLength": MAX_ID_LENGTH,
                })
            }
        }
    };
}

id! {
    /// Names a session within its tenant.
    SessionId, "session id", "ses"
}

#[doc(hidden)]
impl SessionId {
    /// The id of the child that this session begins with its event `seq`, for the call with `key`.
    pub fn child(&self, seq: Seq, key: &str) -> Self {
        let random = String::from_iter(key.chars().filter(char::is_ascii_hexdigit).rev().take(12));
        Self(format!("{}{seq:08x}{random}", self.prefix_of_children()).into())
    }

    /// What the ids of all its children begin with. In byte order they follow it, oldest first.
    pub fn prefix_of_children(&self) -> Self {
        let hash = Sha256::digest(self.as_str());
        let digits = String::from_iter(hash[..8].iter().map(|byte| format!("{byte:02x}")));
        Self(format!("sub_{digits}_").into())
    }
}

id! {
    /// Names a prompt within its session. It is the prompt's idempotency key.
    PromptId, "prompt id", "msg"
}

impl PromptId {
    /// The id of the prompt that a child session is begun with.
    #[doc(hidden)]
    pub fn of_task() -> Self {
        Self("task".into())
    }
}

id! {
    /// Names an approval or a question. It is opaque, and unique within its tenant.
    RequestId, "request id", "req"
}

id! {
    /// Names a group of sessions that no other group can see. Each has its own ids and queues.
    ///
    /// Wherever one is optional, `None` is the default tenant.
    Tenant, "tenant", "ten"
}

/// Ids are unique only within a tenant, so a store knows a session or a request by its key:
/// `TENANT/ID`, or in the default tenant the id alone. No id has a `/`, so no user can write a key.
macro_rules! keyed {
    ($($name:ident),*) => {$(
        impl $name {
            /// The key of this id in `tenant`.
            #[must_use]
            pub fn within(&self, tenant: Option<&Tenant>) -> Self {
                match tenant {
                    Some(tenant) => Self(format!("{tenant}/{}", self.without_tenant()).into()),
                    None => self.without_tenant(),
                }
            }

            /// The tenant of this key.
            pub fn tenant(&self) -> Option<Tenant> {
                self.0.split_once('/').map(|(tenant, _)| Tenant(tenant.into()))
            }

            /// The id in this key.
            #[must_use]
            pub fn without_tenant(&self) -> Self {
                self.0.split_once('/').map_or_else(|| self.clone(), |(_, id)| Self(id.into()))
            }

            /// Reads a key that a store has kept as text.
            pub fn from_key(key: &str) -> Result<Self, InvalidId> {
                match key.split_once('/') {
                    Some((tenant, id)) => Ok(id.parse::<Self>()?.within(Some(&tenant.parse()?))),
                    None => key.parse(),
                }
            }
        }
    )*};
}

keyed!(SessionId, RequestId);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_holds_a_tenant_and_an_id_and_is_no_id_itself() {
        let (id, acme): (SessionId, Tenant) = ("s1".parse().unwrap(), "acme".parse().unwrap());
        let key = id.within(Some(&acme));
        assert_eq!((key.tenant(), key.without_tenant()), (Some(acme), id.clone()));
        assert_eq!(key.within(None), id);
        assert_eq!(SessionId::from_key("acme/s1"), Ok(key));
        assert!("acme/s1".parse::<SessionId>().is_err() && SessionId::from_key("a/b/c").is_err());
    }

    #[test]
    fn ids_hold_only_the_stated_alphabet() {
        for good in ["s1", "ticket-42", "a.b_c:d@e", &"x".repeat(MAX_ID_LENGTH)] {
            assert_eq!(good.parse::<SessionId>().unwrap().as_str(), good);
        }
        for bad in ["", "..", "-x", "a/b", "a b", "é", "a\n", &"x".repeat(MAX_ID_LENGTH + 1)] {
            assert!(bad.parse::<SessionId>().is_err(), "{bad:?}");
            assert!(serde_json::from_value::<SessionId>(bad.into()).is_err(), "{bad:?}");
        }
    }
}
