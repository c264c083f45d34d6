//! No refusal is taken for a yes, in whatever form it comes and however late it is read.

use std::rc::Rc;

use gridpost_config::{IdentityPaths, ProtocolName, Route};
use gridpost_domain::{MessageId, Pair};
use gridpost_simulation::sending::{EANS, WITHIN, offer, pair};
use gridpost_simulation::twin::exchange::{item, made_invalid, verdict, verdicts};
use gridpost_simulation::twin::{Reaction, World, run};

use super::{HOUR, detail, poll_and_wait, shown, sleep};
use gridpost_simulation::features::ExchangeSetting;

const A: &str = EANS[0].1;
const REFUSED: &str = "refused hub_refused";

async fn set_up(world: &World, protocol: ProtocolName, accepts_silence: bool) {
    world.configure(|config| ExchangeSetting { protocol, accepts_silence }.apply_to(config)).await;
}

async fn send(world: &Rc<World>, namespace: &'static str, document: String) -> MessageId {
    let (sent, _) = world.submit(namespace, document).await;
    sleep(5).await;
    sent.id
}

async fn answer(world: &Rc<World>, text: String) -> MessageId {
    let now = world.now();
    let id = world.state().exchange.post(text, now);
    poll_and_wait(world, 3).await;
    id
}

fn about_series(text: &str) -> String {
    text.replace("<reference>", "<Series><reference>").replace("</reference>", "</reference></Series>")
}

#[test]
fn each_document_of_a_bundle_gets_its_own_verdict_and_reasons() {
    run(1, async |world| {
        set_up(world, ProtocolName::Datahub, false).await;
        let mut ids = Vec::new();
        let mut items = String::new();
        for number in 0..120 {
            ids.push(send(world, "a", offer(&format!("doc{number}"), &number.to_string())).await);
            let reason = if number % 2 == 0 { String::new() } else { format!("fault {number}") };
            items += &item(&format!("of {number}"), "", &reason);
        }
        let bundle = answer(world, verdicts(A, &items)).await;
        sleep(30).await;
        assert_eq!(shown(world, bundle), "stored");
        assert!(ids.chunks(2).all(|two| [shown(world, two[0]), shown(world, two[1])] == ["delivered", REFUSED]));
        assert_eq!(detail(world, ids[7]), "A02 fault 7");
    });
}

#[test]
fn a_bundle_for_two_tenants_or_with_a_stray_settles_what_it_can_and_goes_to_neither() {
    run(1, async |world| {
        set_up(world, ProtocolName::Datahub, false).await;
        let ids = [send(world, "a", offer("one", "1")).await, send(world, "b", offer("two", "2")).await];
        let both = answer(world, verdicts("", &(item("one", "", "for a") + &item("two", "", "for b")))).await;
        assert_eq!(ids.map(|id| detail(world, id)), ["A02 for a", "A02 for b"]);
        assert_eq!(shown(world, both), "failed mixed_datasources");
        assert_eq!(world.message(both).namespace().as_str(), "gridpost.shared");
        let history = serde_json::to_string(&world.message(ids[0]).history()).unwrap();
        assert!(!history.contains(&world.message(both).payload_key()));

        let third = send(world, "a", offer("three", "3")).await;
        let partly = answer(world, verdicts(A, &(item("three", "", "no") + &item("nothing", "", "no")))).await;
        world.run_minutes(7).await;
        assert_eq!([third, partly].map(|id| shown(world, id)), [REFUSED, "failed unmatched_answer"]);
    });
}

#[test]
fn the_refusal_of_one_series_outweighs_the_yes_to_another() {
    run(1, async |world| {
        set_up(world, ProtocolName::Datahub, false).await;
        let paths = |config: &mut gridpost_config::Config| {
            let verdict = config.config_sets.get_mut("notes").unwrap().message_types.get_mut("Verdict").unwrap();
            verdict.versions[0].answers.as_mut().unwrap().reference = Some("//Series/mRID".into());
        };
        world.configure(paths).await;
        let id =
            send(world, "a", offer("doc", "1").replace("</Offer>", "<Series><mRID>second</mRID></Series></Offer>"))
                .await;
        for (series, reason, expected) in [("of 1", "", "delivered"), ("second", "no data", REFUSED)] {
            answer(world, about_series(&verdict(series, A, "", reason)).replace("reference>", "mRID>")).await;
            assert_eq!(shown(world, id), expected);
        }
    });
}

#[test]
fn a_refusal_finds_its_series_where_the_interface_awaits_no_answer() {
    run(1, async |world| {
        set_up(world, ProtocolName::Datahub, false).await;
        let without_terms = |config: &mut gridpost_config::Config| {
            let interface = config.receivers.get_mut("one").unwrap().interfaces.get_mut("hub").unwrap();
            let gridpost_config::Channel::Hub(target) = &mut interface.channel else { panic!("it is no hub") };
            target.answer = None;
        };
        world.configure(without_terms).await;
        let id = send(world, "a", offer("doc", "1")).await;
        assert_eq!(shown(world, id), "delivered");
        answer(world, verdict("of 1", A, "", "no data")).await;
        assert_eq!(shown(world, id), REFUSED);
    });
}

#[test]
fn an_invalid_no_counts_and_an_invalid_yes_fails_and_keeps_silence_from_counting() {
    run(1, async |world| {
        set_up(world, ProtocolName::Datahub, true).await;
        let ids = [send(world, "a", offer("no", "1")).await, send(world, "a", offer("yes", "2")).await];
        let no = answer(world, made_invalid(&verdict("no", A, "", "unknown point"))).await;
        let yes = answer(world, made_invalid(&verdict("yes", A, "", ""))).await;
        world.run_minutes(5).await;
        assert_eq!([no, yes].map(|id| shown(world, id)), ["stored", "failed schema_invalid"]);
        assert_eq!(ids.map(|id| shown(world, id)), [REFUSED, "awaiting"]);
        world.cancel(yes, false).await;
        world.run_minutes(2).await;
        assert_eq!(shown(world, ids[1]), "delivered");
    });
}

#[test]
fn silence_counts_only_after_a_good_poll_past_the_deadline() {
    for protocol in [ProtocolName::MmcHub, ProtocolName::Datahub] {
        run(1, async |world| {
            set_up(world, protocol, true).await;
            world.poll(true).await;
            let ids = [send(world, "a", offer("quiet", "1")).await, send(world, "a", offer("bad", "2")).await];
            let now = world.now();
            world.state().exchange.deaf_until = Some(now + HOUR);
            world.state().exchange.post(verdict("bad", A, "", "no"), now);
            world.jump(WITHIN).await;
            world.run_minutes(5).await;
            assert_eq!(ids.map(|id| shown(world, id)), ["awaiting"; 2]);
            world.jump(HOUR).await;
            world.run_minutes(3).await;
            assert_eq!(ids.map(|id| shown(world, id)), ["delivered", REFUSED]);
        });
    }
}

#[test]
fn an_answer_to_the_polling_party_is_not_about_a_tenants_document_of_that_name() {
    run(1, async |world| {
        set_up(world, ProtocolName::MmcHub, false).await;
        let id = send(world, "b", offer("doc", "1")).await;
        let stray = answer(world, verdict("doc", A, "", "for a's eyes")).await;
        assert_eq!([id, stray].map(|id| shown(world, id)), ["awaiting", "waiting unmatched_answer"]);
    });
}

#[test]
fn verdicts_find_their_revisions_in_any_order() {
    run(1, async |world| {
        set_up(world, ProtocolName::MmcHub, false).await;
        let revision = |number: &str| {
            offer("doc", number).replace("<Source>", &format!("<revisionNumber>{number}</revisionNumber><Source>"))
        };
        let ids = [send(world, "a", revision("1")).await, send(world, "a", revision("2")).await];
        for (number, reason) in [("3", ""), ("2", ""), ("1", "no")] {
            let tag = "received_MarketDocument.revisionNumber";
            answer(world, verdict("doc", A, "", reason).replace("<Item>", &format!("<{tag}>{number}</{tag}><Item>")))
                .await;
        }
        assert_eq!(ids.map(|id| shown(world, id)), [REFUSED, "delivered"]);
    });
}

#[test]
fn a_refused_document_can_be_submitted_again_as_it_was_or_corrected() {
    for (is_branched, is_turned_away) in [(false, false), (true, false), (false, true)] {
        run(1, async |world| {
            set_up(world, ProtocolName::MmcHub, false).await;
            let with_identity = |config: &mut gridpost_config::Config| {
                let settings = config.config_sets.get_mut("notes").unwrap().message_types.get_mut("Offer").unwrap();
                settings.qos = gridpost_domain::Qos::ExactlyOnce;
                settings.versions[0].identity = Some(IdentityPaths { key: vec!["/*/mRID".into()], version: None });
                let copy = Pair { interface: "x".parse().unwrap(), ..pair() };
                let route = Route { message_type: "Offer".parse().unwrap(), pair: copy, when: None };
                config.namespaces.get_mut("a").unwrap().routes.extend(is_branched.then_some(route));
            };
            world.configure(with_identity).await;
            if is_turned_away {
                world.state().hub_takes = Box::new(|_, _| Reaction::Refuse);
            }
            for (round, value) in ["1", "1", "2"].into_iter().enumerate() {
                send(world, "a", offer("doc", value)).await;
                assert_eq!(world.state().exchange.sendings.len(), round + 1, "{is_branched} {is_turned_away}");
                if !is_turned_away {
                    answer(world, verdict("doc", A, &round.to_string(), "no")).await;
                }
            }
        });
    }
}
