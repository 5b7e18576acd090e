//! The client against real nginx.

use std::fs;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command};

use super::*;

const CONFIG: &str = "
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    access_log off; log_not_found off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
    gzip on; gzip_types *; gzip_vary on;
    server {
        listen ADDRESS;
        root files;
        location /rangeless/ { alias files/; max_ranges 0; }
        location /dated/ { alias files/; etag off; }
        location = /latest { absolute_redirect off; return 302 '/я 1%25+%23.bin'; }
    }
}";

struct Nginx(Child, SocketAddr);

impl Nginx {
    fn start(prefix: &Path) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        fs::write(prefix.join("nginx.conf"), CONFIG.replace("ADDRESS", &address.to_string())).unwrap();
        let child = Command::new("nginx").args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(prefix).spawn();
        let nginx = Self(child.expect("nginx is on the PATH"), address);
        let is_up = (0..500).any(|_| {
            std::thread::sleep(Duration::from_millis(10));
            TcpStream::connect(address).is_ok()
        });
        assert!(is_up, "nginx did not start");
        nginx
    }

    fn origin(&self, path: &str) -> Origin {
        open(&format!("http://{}{path}", self.1), &[]).unwrap()
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
#[ignore = "needs nginx"]
fn nginx_serves_ranges_versions_and_odd_names() {
    let prefix = tempfile::tempdir().unwrap();
    let path = prefix.path().join("files/я 1%+#.bin");
    fs::create_dir(prefix.path().join("files")).unwrap();
    // nginx makes both validators from the modification time, in whole seconds.
    let publish = |number: u64| {
        fs::write(&path, &version(number).bytes).unwrap();
        let modified = httpdate::parse_http_date(DATE).unwrap() + Duration::from_secs(number);
        fs::File::options().write(true).open(&path).unwrap().set_modified(modified).unwrap();
    };
    publish(1);
    fs::write(prefix.path().join("files/empty"), b"").unwrap();
    let nginx = Nginx::start(prefix.path());
    let probed = |path: &str| {
        let origin = nginx.origin(path);
        let found = sample(&origin).unwrap();
        let Description { length, is_private, validator, .. } = &found.description;
        assert_eq!((*length, *is_private, validator.is_some()), (Some(LENGTH), false, true));
        (origin, found.expect(LENGTH))
    };

    let take = |origin, range, expect: &Expect| Received::of(Transfer::range(origin, range, expect.clone(), None));
    let (honouring, file) = (["/я 1%+%23.bin", "/latest", "/dated/я 1%+%23.bin"].map(probed), version(1));
    for (origin, expect) in &honouring {
        for (start, end) in [(123, 700_000), (0, LENGTH)] {
            let (result, received) = take(origin, start..end, expect);
            assert_eq!((result, received.ranges_ignored, received.parts_of(&file)), (Ok(()), 0, vec![(start, end)]));
        }
        stream_exactly(origin, &file);
    }

    let (origin, expect) = probed("/rangeless/я 1%+%23.bin");
    let (result, received) = take(&origin, 500..600, &expect);
    assert_eq!((result, received.ranges_ignored, received.parts_of(&file)), (Ok(()), 1, vec![(0, LENGTH)]));

    assert_eq!(sample(&nginx.origin("/empty")).unwrap().description.length, Some(0));
    assert!(sample(&nginx.origin("/missing")).unwrap_err().is_not_found());

    publish(2);
    for (origin, expect) in &honouring {
        let (result, received) = take(origin, 123..700_000, expect);
        assert_eq!((result, received.runs.len()), (Err(Error::Changed), 0));
    }
}
