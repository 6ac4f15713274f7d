//! The behaviour that every [`EventStore`] must have, as tests: see [`store_conformance!`].
//!
//! A case for a [`Capability`](abide_domain::ports::Capability) passes on a store that does not
//! declare it. Each case gets an empty store, which must judge leases by the time that the caller gives. What
//! only some stores do, such as hooks and hints, is theirs to test; [`proves_death`] helps.
//!
//! [`store_conformance!`]: crate::store_conformance

#![allow(clippy::unwrap_used, reason = "a case reports a fault by panicking")]
#![allow(missing_docs, reason = "the name of a case says what it checks")]

mod blobs;
mod claims;
#[doc(hidden)]
pub mod crashes;
mod death;
mod feed;
#[doc(hidden)]
pub mod fixtures;
mod log;
mod remote_calls;
mod rows;
mod search;
mod tenants;

use abide_domain::ports::EventStore;
pub use death::proves_death;

/// Generates one test for each behaviour of the store port.
///
/// The argument is a future of an empty store and of a guard, such as a temporary folder, that is
/// dropped after it. An attribute before it, such as `#[ignore]`, goes on every test.
///
/// ```
/// use abide_testkit::{MemoryStore, store_conformance};
///
/// store_conformance!(async { (MemoryStore::new(), ()) });
/// ```
#[macro_export]
macro_rules! store_conformance {
    (@cases $attributes:tt $open:expr; $($case:ident)*) => {
        $($crate::store_conformance!(@case $attributes $open; $case);)*
    };
    (@case [$($attribute:tt)*] $open:expr; $case:ident) => {
        #[test]
        $($attribute)*
        fn $case() {
            $crate::conformance::run($open, $crate::conformance::cases::$case);
        }
    };
    (#$attribute:tt $open:expr) => {
        $crate::store_conformance!(@all [#$attribute] $open);
    };
    (@all $attributes:tt $open:expr) => {
        $crate::store_conformance!(@cases $attributes $open;
            events_come_back_as_they_were_written
            events_are_paged_by_sequence
            event_sizes_are_in_bytes_if_they_are_supported
            call_keys_lead_to_their_session_if_they_are_supported
            offers_are_paged_by_queue_and_tool_if_they_are_supported
            workers_claims_are_found_and_renewed_if_they_are_supported
            tenants_share_ids_and_no_rows_if_they_are_supported
            sessions_are_counted_if_that_is_supported
            notices_are_ordered_filtered_and_forgotten_if_they_are_supported
            a_consumer_is_replaced_only_by_its_next_version_if_that_is_supported
            spending_adds_up_if_it_is_supported
            an_unknown_session_reads_as_nothing
            a_wrong_length_is_a_conflict
            a_write_for_a_deleted_log_is_a_conflict_in_its_namesake
            misnumbered_events_are_refused
            a_session_begins_only_with_its_first_event
            one_of_many_racing_appends_wins
            a_refused_append_leaves_nothing_and_spares_its_neighbours
            the_hook_of_another_store_is_refused
            a_dropped_append_lands_whole_or_not_at_all
            latest_finds_the_last_event_of_a_type
            heads_are_those_of_the_sessions_that_exist
            logs_are_listed_in_byte_order_without_projections
            a_claim_is_live_until_its_lease_ends
            an_owner_whose_presence_lasts_is_alive
            a_live_claim_is_taken_by_its_owner_alone
            an_expired_claim_is_replaced_only_by_name
            one_of_many_racing_owners_gets_the_claim
            a_stale_token_cannot_write
            a_conflict_leaves_the_claim_as_it_was
            a_claim_is_kept_abandoned_or_released
            one_append_can_take_and_give_up_a_claim
            renewal_never_revives_a_claim
            tokens_only_grow
            due_sessions_are_paged_by_time_and_id
            a_live_claim_hides_a_due_session
            a_session_is_due_once_through_every_change_of_its_claim
            foreign_heads_show_unfenced_appends_if_they_are_supported
            every_change_does_what_it_does_in_memory
            sessions_are_listed_newest_first_and_filtered
            sessions_are_listed_by_update_if_that_is_supported
            a_search_leaves_out_no_session_that_matches
            the_inbox_is_in_order_of_admission
            messages_are_paged_both_ways_and_by_kind
            pending_requests_are_paged_by_session_and_sequence
            rebuild_replaces_the_projections_and_nothing_else
            delete_needs_the_length_and_no_live_claim
            a_blob_is_read_only_through_a_session_that_has_it
            a_shared_blob_outlives_one_of_its_sessions
        );
    };
    ($open:expr) => {
        $crate::store_conformance!(@all [] $open);
    };
}

#[doc(hidden)]
pub mod cases {
    pub use super::{
        blobs::*, claims::*, feed::*, log::*, remote_calls::*, rows::*, search::*, tenants::*,
    };
}

#[doc(hidden)]
pub fn run<S: EventStore, Guard>(
    open: impl Future<Output = (S, Guard)>,
    case: impl AsyncFnOnce(&dyn EventStore),
) {
    block_on(async {
        let (store, _guard) = open.await;
        case(&store).await;
        drop(store);
    });
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}
