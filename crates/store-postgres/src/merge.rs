//! Makes a few statements of many sessions' plans, for a statement costs far more than a row.

use std::iter;

use abide_store_sql::{Call, Param, Sql};

use crate::argument::{Argument, array, scalar};

/// The statements that do what the plans do. Each plan is of another session.
pub(crate) fn merge(plans: Vec<Vec<Call<'_>>>) -> impl Iterator<Item = (Sql, Vec<Argument<'_>>)> {
    schedule(plans).into_iter().map(|Merged { sql, columns }| {
        let arguments = if sql.is_mergeable() {
            columns.into_iter().map(array).collect()
        } else {
            columns.into_iter().flatten().map(scalar).collect()
        };
        (sql, arguments)
    })
}

/// Calls of one statement, by parameter.
struct Merged<'a> {
    sql: Sql,
    columns: Vec<Vec<Param<'a>>>,
}

fn schedule(plans: Vec<Vec<Call<'_>>>) -> Vec<Merged<'_>> {
    let mut alone = Vec::new();
    let mut events = Vec::new();
    // A plan's nth call is in the nth wave, which keeps their order.
    let mut waves = Vec::<Vec<Merged>>::new();
    for plan in plans {
        // Sessions share blobs, so nothing may come between the calls of a plan that has any.
        let mergeable = plan.iter().all(|call| call.sql.is_mergeable());
        let mut wave = 0;
        for call in plan {
            if call.sql == Sql::INSERT_EVENT {
                join(&mut events, call);
            } else if mergeable {
                waves.resize_with(waves.len().max(wave + 1), Vec::new);
                join(&mut waves[wave], call);
                wave += 1;
            } else {
                alone.push(call.into());
            }
        }
    }
    waves.into_iter().flatten().chain(alone).chain(events).collect()
}

fn join<'a>(statements: &mut Vec<Merged<'a>>, call: Call<'a>) {
    match statements.iter_mut().find(|merged| merged.sql == call.sql) {
        Some(merged) => {
            iter::zip(&mut merged.columns, call.params).for_each(|(all, param)| all.push(param));
        }
        None => statements.push(call.into()),
    }
}

impl<'a> From<Call<'a>> for Merged<'a> {
    fn from(Call { sql, params }: Call<'a>) -> Self {
        Self { sql, columns: params.into_iter().map(|param| vec![param]).collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each statement, with the sessions whose calls it makes.
    fn scheduled(plans: &[&[Sql]]) -> Vec<(Sql, Vec<i64>)> {
        let plans = plans.iter().zip(0i64..).map(|(plan, key)| {
            plan.iter().map(|sql| Call { sql: *sql, params: vec![key.into()] }).collect()
        });
        let key = |param: &Param| if let Param::Int(key) = param { *key } else { None };
        let merged = schedule(plans.collect()).into_iter();
        merged.map(|it| (it.sql, it.columns[0].iter().filter_map(key).collect())).collect()
    }

    #[test]
    fn sessions_share_statements_and_keep_their_own_order() {
        let event = Sql::INSERT_EVENT;
        let progress = Sql::Progress;
        let expire = Sql::Expire;
        assert_eq!(
            scheduled(&[&[event, event, progress, progress], &[event, progress, expire]]),
            [
                (progress, vec![0, 1]),
                (progress, vec![0]),
                (expire, vec![1]),
                (event, vec![0, 0, 1])
            ]
        );
    }

    #[test]
    fn a_plan_with_blobs_stays_in_one_piece() {
        let put = Sql::PutBlob;
        let delete = Sql::DeleteBlobs;
        let progress = Sql::Progress;
        assert_eq!(
            scheduled(&[&[put, progress], &[delete, progress]]),
            [(put, vec![0]), (progress, vec![0]), (delete, vec![1]), (progress, vec![1])]
        );
    }
}
