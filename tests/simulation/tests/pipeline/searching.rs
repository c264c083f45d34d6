//! Finding a message by a field or a datasource.

use gridpost_config::Config;
use gridpost_domain::limits::MAX_SEARCHED_DATASOURCES;
use gridpost_domain::{MessageId, Qos};
use gridpost_ledger::Term;
use gridpost_operator::{Filter, caveats};
use gridpost_runtime::Pointer;
use gridpost_runtime::settings::Settings;
use gridpost_simulation::note;
use gridpost_simulation::questions::{expect_bundles, found_by, items_read, items_read_for_a_point, series, with_mrid};
use gridpost_simulation::twin::{World, run};

use super::{HOUR, post, shown};

fn search_by(config: &mut Config, names: &[&str]) {
    for settings in config.config_sets.get_mut("notes").unwrap().message_types.values_mut() {
        settings.versions[0].fields.insert("value".into(), "/*/value".into());
        settings.versions[0].search = names.iter().map(|name| name.to_string()).collect();
    }
}

async fn with_value(world: &World, value: &str) -> Vec<MessageId> {
    found_by(world, Filter { fields: vec![Term::new("value", value)], ..Filter::default() }).await
}

async fn about(world: &World, datasource: &str) -> Vec<MessageId> {
    found_by(world, Filter { datasource: Some(datasource.into()), ..Filter::default() }).await
}

#[test]
fn a_field_finds_what_was_delivered_rejected_failed_or_is_not_even_decided() {
    run(1, async |world| {
        world.configure(|config| search_by(config, &["value"])).await;
        let cases = [("Plain", "x", "1"), ("Plain", "x", "NaN"), ("Ordered", "", "3"), ("Ordered", "x", "4")];
        let ids = cases.map(|(root, to, value)| world.post("a", root, note(root, &["a1"], "q", to, value)));
        let (submitted, _) = world.submit("a", note("Plain", &["a1"], "q", "xz", " 5 ")).await;
        world.run_minutes(2).await;
        assert_eq!(
            ids.map(|id| shown(world, id)),
            ["delivered", "rejected schema_invalid", "failed no_receiver", "holding"]
        );
        for (id, (.., value)) in ids.into_iter().zip(cases) {
            assert_eq!(with_value(world, value).await, [id]);
            assert_eq!(world.message(id).fields()["value"].as_deref(), Some(value));
        }
        let with_branches = with_value(world, "5").await;
        assert_eq!((with_branches.len(), with_branches[0]), (3, submitted.id));
        assert_eq!(with_value(world, "nan").await, []);
        assert_eq!(found_by(world, Filter { key: Some("nan".into()), ..Filter::default() }).await, [ids[1]]);
    });
}

#[test]
fn a_datasource_is_found_past_the_first_hundred_and_in_what_came_before_search_named_it() {
    run(1, async |world| {
        let before = post(world, "Plain", "q", "x");
        world.run_minutes(2).await;
        world.configure(|config| search_by(config, &["datasource", "value"])).await;
        world.jump(HOUR).await;
        let points = Vec::from_iter((0..=MAX_SEARCHED_DATASOURCES).map(|number| format!("p{number}")));
        world.folder.borrow_mut().datasources.get_mut("a").unwrap().extend(points.iter().map(|id| id.as_str().into()));
        world.publish().await;
        let points = Vec::from_iter(points.iter().map(String::as_str));
        let after = post(world, "Plain", "q", "x");
        let rejected = world.post("a", "Plain", note("Plain", &points[..150], "q", "x", "NaN"));
        let widest = world.post("a", "Plain", note("Plain", &points, "q", "x", "2"));
        world.run_minutes(2).await;
        assert_eq!(about(world, "a1").await, [before, after]);
        assert_eq!([about(world, "p149").await, about(world, "p2000").await], [vec![rejected, widest], vec![widest]]);
        assert_eq!([rejected, after].map(|id| world.message(id).datasource_count()), [Some(150), Some(1)]);

        let store = &world.services.store;
        let settings = Settings::load(store, Pointer::read(store).await.unwrap().version).await.unwrap();
        let filter = Filter { fields: vec![Term::new("value", "1")], ..Filter::default() };
        assert_eq!(
            (with_value(world, "1").await, caveats(store, &settings, &filter).await.unwrap().len()),
            (vec![after], 1)
        );
        let recent = Filter { since: Some(world.now() - HOUR / 2), ..filter };
        assert_eq!(caveats(store, &settings, &recent).await.unwrap(), [""; 0]);
    });
}

#[test]
fn a_part_has_the_fields_of_its_own_payload_and_is_found_under_its_owner() {
    run(1, async |world| {
        expect_bundles(world, Qos::ExactlyOnceInOrder).await;
        let first_point = |config: &mut Config| {
            let bundle = config.config_sets.get_mut("notes").unwrap().message_types.get_mut("Bundle").unwrap();
            bundle.versions[0].fields.insert("point".into(), "/*/Series/*".into());
        };
        world.configure(first_point).await;
        let hours = ("2026-03-01T23:00Z", "2026-03-02T00:00Z", "PT1H");
        let id = gridpost_simulation::questions::post(world, "X", &["b1", "c1"].map(|it| series(it, "", hours, [1])));
        world.run_minutes(2).await;
        assert_eq!(found_by(world, with_mrid("X")).await, [id, id.part(0), id.part(1)]);
        assert_eq!(found_by(world, Filter { namespace: "c".parse().ok(), ..with_mrid("X") }).await, [id.part(1)]);
        assert_eq!(world.message(id.part(1)).fields()["point"].as_deref(), Some("c1"));
        assert_eq!(about(world, "c1").await, [id, id.part(1)]);
    });
}

#[test]
fn no_answer_reads_more_when_the_history_is_ten_times_as_long() {
    let [one_day, ten_days] = items_read(300);
    assert_eq!(one_day, ten_days);
    assert!(one_day[0] < 10 && one_day[1] < 400, "{one_day:?}");
    assert_eq!(items_read_for_a_point(20), items_read_for_a_point(200));
}

#[test]
fn the_last_point_of_a_rejected_document_is_found_with_no_search() {
    run(1, async |world| {
        let points = Vec::from_iter((0..150).map(|number| format!("p{number}")));
        let points = Vec::from_iter(points.iter().map(String::as_str));
        let rejected = world.post("a", "Plain", note("Plain", &points, "q", "x", "NaN"));
        world.run_minutes(2).await;
        assert_eq!(about(world, "p149").await, [rejected]);
    });
}

/// Returns the id that the message will get.
fn post_under(world: &World, hub_id: &str) -> MessageId {
    post(world, "Plain", "q", "x");
    let config = world.folder.borrow().config.clone();
    let schedule = config.schedules.iter().find(|it| it.namespaces[0].namespace.as_str() == "a").unwrap();
    let id = MessageId::from_hub(&schedule.connection, hub_id);
    let mut state = world.state();
    let entry = state.hub.last_mut().unwrap();
    entry.hub_id = hub_id.to_owned();
    entry.message_id = id;
    id
}

async fn with_key(world: &World, key: &str) -> Vec<MessageId> {
    found_by(world, Filter { key: Some(key.into()), ..Filter::default() }).await
}

#[test]
fn a_hub_id_is_found_in_another_case_after_a_restore() {
    run(1, async |world| {
        let backup = world.state().backup();
        let id = post_under(world, "TN-Mixed-1");
        world.run_minutes(2).await;
        assert_eq!(with_key(world, "tn-mixed-1").await, [id]);
        world.restore(backup).await;
        world.recover().await;
        assert_eq!(with_key(world, "tn-mixed-1").await, [id]);
    });
}

#[test]
fn reindex_makes_an_earlier_hub_id_findable_in_another_case() {
    run(1, async |world| {
        let id = post_under(world, "TN-Mixed-1");
        world.run_minutes(2).await;
        world.state().items.retain(|key, _| !key.partition.starts_with("search#"));
        assert_eq!(with_key(world, "tn-mixed-1").await, []);
        world.configure(|config| search_by(config, &["value"])).await;
        world.reindex().await;
        assert_eq!(with_key(world, "tn-mixed-1").await, [id]);
    });
}
