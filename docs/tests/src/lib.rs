//! Each page that has Rust is the documentation of one item here, so its examples are doctests.
//! `test_pages.py` fails if such a page is missing.

#![cfg(doctest)]

#[doc = include_str!("../../../README.md")]
struct Readme;

#[doc = include_str!("../../feed.md")]
struct Feed;

#[doc = include_str!("../../guards.md")]
struct Guards;

#[doc = include_str!("../../http.md")]
struct Http;

#[doc = include_str!("../../library.md")]
struct Library;

#[doc = include_str!("../../models.md")]
struct Models;

#[doc = include_str!("../../providers.md")]
struct Providers;

#[doc = include_str!("../../sandbox.md")]
struct Sandbox;

#[doc = include_str!("../../stores.md")]
struct Stores;

#[doc = include_str!("../../tenants.md")]
struct Tenants;

#[doc = include_str!("../../testing.md")]
struct Testing;

#[doc = include_str!("../../tools.md")]
struct Tools;

#[doc = include_str!("../../waits.md")]
struct Waits;
