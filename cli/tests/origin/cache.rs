//! The cache: filling it, serving it, and losing it.

use super::*;

const SMALL: usize = 50_000;

fn usage(office: &Office, machine: &str, flags: &str) -> [u64; 3] {
    let event = office.start(machine, format!("cache {flags}").trim()).event("cache");
    ["objects", "bytes", "limit"].map(|key| event[key].as_u64().unwrap())
}

/// As a CI job does, it gets the file and deletes it.
fn job(office: &Office, machine: &str, arguments: &str, file: &File) -> office::Done {
    let done = office.start(machine, &format!("get {arguments}")).delivers(&file.bytes);
    fs::remove_file(&done.path).unwrap();
    done
}

fn serve(office: &Office, machine: &str) -> Run {
    let mut run = office.start(machine, "serve");
    run.event("serving");
    run
}

fn objects(office: &Office, machine: &str) -> Vec<std::path::PathBuf> {
    files_in(&office.home(machine).join("state/cache/objects"))
}

#[test]
fn jobs_that_delete_their_files_take_one_copy_on_one_machine_or_on_two() {
    for length in [SMALL, SIZE] {
        let (office, file) = (Office::new(), noise(length, 1));
        let server = HttpServer::serving(file.clone());
        let (url, pin) = (server.url("/tools.tar"), format!("--sha256 {}", sha256(&file)));
        assert_eq!(job(&office, "a", &url, &file).origin, length);
        for arguments in [url.clone(), format!("{url} {pin}"), format!("{} {pin}", server.url("/mirror.tar"))] {
            assert_eq!(job(&office, "a", &arguments, &file).origin, 0);
        }
        let holder = serve(&office, "a");
        for (machine, flags) in [("b", ""), ("c", &pin[..]), ("d", "--lan-only")] {
            let arguments = format!("{url} --peer {} {flags}", holder.address());
            assert_eq!(job(&office, machine, arguments.trim(), &file).lan, length);
        }
        assert!(server.body_bytes() < length as u64 * 104 / 100);
        assert_eq!(usage(&office, "a", "")[..2], [1, length as u64]);
    }
}

#[test]
fn a_cached_file_that_the_origin_has_replaced_is_not_used() {
    for (length, keeps_etag) in [(SMALL, false), (SMALL, true), (SIZE, false), (SIZE, true)] {
        let (office, old) = (Office::new(), noise(length, 1));
        let new = if keeps_etag { File { etag: old.etag.clone(), ..noise(length, 2) } } else { noise(length, 2) };
        let (server, change) = changing(&old);
        let url = server.url("/f");
        job(&office, "stale", &url, &old);
        job(&office, "a", &url, &old);
        change(&new);
        assert_eq!(job(&office, "a", &url, &new).origin, length);
        let holders = [serve(&office, "stale"), serve(&office, "a")];
        let arguments = format!("{url} --peer {} --peer {}", holders[0].address(), holders[1].address());
        assert_eq!(job(&office, "b", &arguments, &new).lan, length);
    }
}

#[test]
fn only_keep_fills_it_in_a_stored_group_and_nothing_private_ever_does() {
    let (office, file) = (Office::new(), noise(SMALL, 1));
    let server = HttpServer::serving(file.clone());
    let stored = |line: &str| office.start_with("a", line, |command| command.env_remove("LANFIRST_GROUP")).status();
    assert_eq!([stored("group new office"), stored(&format!("get {}", server.url("/plain")))], [0, 0]);
    for private in [format!("{} -u me:secret", server.url("/a")), server.url("/b?token=secret")] {
        assert_eq!(stored(&format!("get --keep {private} --sha256 {}", sha256(&file))), 0);
    }
    assert_eq!(usage(&office, "a", "")[0], 0);
    assert_eq!(stored(&format!("get --keep {}", server.url("/kept"))), 0);
    assert_eq!(usage(&office, "a", "")[0], 1);
}

#[test]
fn a_shared_file_that_was_kept_outlives_its_share() {
    let (office, file) = (Office::new(), noise(SIZE, 1));
    fs::write(office.home("a").join("f"), &file.bytes).unwrap();
    let mut sharer = office.start("a", "share f --piece-size 1M");
    let link = sharer.event("sharing")["link"].as_str().unwrap().to_owned();
    job(&office, "b", &format!("{link} --peer {}", sharer.address()), &file);
    drop(sharer);
    assert_eq!(job(&office, "b", &link, &file).lan, 0);
    let holder = serve(&office, "b");
    assert_eq!(job(&office, "c", &format!("{link} --peer {}", holder.address()), &file).lan, SIZE);
}

#[test]
fn the_limit_is_remembered_and_applied_at_once() {
    let office = Office::new();
    for seed in 0..3 {
        let file = noise(1 << 20, seed);
        job(&office, "a", &HttpServer::serving(file.clone()).url("/f"), &file);
    }
    assert_eq!(usage(&office, "a", "--limit 2.5MB"), [2, 2 << 20, 2_500_000]);
    assert_eq!(usage(&office, "a", "--clear"), [0, 0, 2_500_000]);
    assert_eq!(office.start("a", "cache --limit lots").status(), 2);
}

#[test]
fn a_cache_that_is_damaged_deleted_or_full_costs_only_a_download() {
    for length in [SMALL, SIZE] {
        let (office, file) = (Office::new(), noise(length, 1));
        let server = HttpServer::serving(file.clone());
        let (url, holder) = (server.url("/f"), serve(&office, "a"));
        let damage = || {
            let mut bytes = file.bytes.to_vec();
            bytes[length / 2] ^= 1;
            fs::write(&objects(&office, "a")[0], bytes).unwrap();
        };
        job(&office, "a", &url, &file);
        damage();
        assert_eq!(job(&office, "a", &url, &file).origin, length);
        damage();
        let mut neighbour = get_beside(&office, "b", &holder, &url);
        assert!(neighbour.delivers(&file.bytes).origin > 0 && !neighbour.stderr().contains("wrong bytes"));
        assert!(objects(&office, "a").is_empty());
        fs::remove_dir_all(office.home("a").join("state/cache")).unwrap();
        assert_eq!(job(&office, "a", &url, &file).origin, length);
        usage(&office, "a", "--limit 10K");
        assert_eq!(job(&office, "a", &url, &file).origin, length);
        assert!(objects(&office, "a").is_empty());
    }
}

#[test]
fn eight_processes_that_are_killed_at_random_serve_no_wrong_byte_and_keep_to_the_limit() {
    const LIMIT: u64 = 3_000_000;
    let office = Office::new();
    let files: Vec<File> = (0..24).map(|seed| noise(if seed % 2 == 0 { SMALL } else { 600_000 }, seed)).collect();
    let served = files.clone();
    let server =
        HttpServer::start(move |request| served[request.target[1..].parse::<usize>().unwrap()].answer(request));
    usage(&office, "a", &format!("--limit {LIMIT}"));
    let (holder, kills) = (serve(&office, "a"), AtomicUsize::new(0));
    let taken = || {
        let ledger = fs::File::open(office.home("a").join("state/cache/ledger")).ok().inspect(|it| it.lock().unwrap());
        let names = files_in(&office.home("a").join("state/cache/names"));
        let objects = objects(&office, "a").into_iter().filter_map(|path| path.metadata().ok());
        let taken = names.len() as u64 * 4096 + objects.map(|found| found.len()).sum::<u64>();
        ledger.map_or(0, |ledger| ledger.unlock().map(|()| taken).unwrap())
    };
    let fill = |worker: u64| {
        let mut random = fastrand::Rng::with_seed(worker);
        for round in (0..2000).take_while(|_| kills.load(SeqCst) < 200) {
            let index = random.usize(..files.len());
            let (url, pin) = (server.url(&format!("/{index}")), sha256(&files[index]));
            let mut run = office.start("a", &format!("get {url} --sha256 {pin} -o {worker}-{round}"));
            if round % 4 == 0 {
                run.delivers(&files[index].bytes);
                let line = format!("get {url} --peer {} -o {worker}-{round}", holder.address());
                let mut neighbour = office.start(&format!("b{worker}-{round}"), &line);
                neighbour.delivers(&files[index].bytes);
                assert!(!neighbour.stderr().contains("wrong bytes"), "{}", neighbour.stderr());
            } else {
                thread::sleep(Duration::from_micros(random.u64(..60_000)));
                kills.fetch_add(run.is_running().into(), SeqCst);
            }
            drop(run);
            let _ = fs::remove_file(office.home("a").join(format!("{worker}-{round}")));
            assert!(taken() <= LIMIT);
        }
    };
    thread::scope(|scope| (0..8).for_each(|worker| _ = scope.spawn(move || fill(worker))));
    assert!(kills.load(SeqCst) >= 200 && taken() > LIMIT / 2);
}
