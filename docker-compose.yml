# A SuperLink behind its proxy, and six SuperNodes. docs/guides/deployment.md explains it.
# One person holds all rows here, so each site approves any study that fits (--rehearsal).
#
#   docker build -t flsuite -f docker/Dockerfile .
#   flsuite deploy init federation --sites farmer,kaminski,kitchen,williams,beck,lokay
#   (put each site's mail into federation/sites/NAME/data/ham and .../spam)
#   export FLSUITE_USER=$(stat -c %u:%g federation/server)
#   docker compose up --detach
#   docker compose exec superlink flsuite run study.toml --out results
services:
  superlink:
    image: ${FLSUITE_IMAGE:-flsuite}
    pull_policy: never
    user: ${FLSUITE_USER:-49999:49999}
    cpus: 2
    mem_limit: 2g
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    restart: unless-stopped
    command: [flsuite, deploy, server, /server]
    working_dir: /server
    ports: ['8443:8443']
    volumes:
    - {type: bind, source: ./federation/server, target: /server, read_only: true}
    - {type: bind, source: ./federation/server/results, target: /server/results, read_only: false}
  farmer:
    image: ${FLSUITE_IMAGE:-flsuite}
    pull_policy: never
    user: ${FLSUITE_USER:-49999:49999}
    cpus: 2
    mem_limit: 2g
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    restart: unless-stopped
    command: [flsuite, deploy, site, /site, --superlink, 'superlink:8443', --own-network, --rehearsal]
    environment: {no_proxy: superlink}
    volumes:
    - {type: bind, source: ./federation/sites/farmer, target: /site, read_only: true}
    - {type: bind, source: ./federation/sites/farmer/data, target: /site/data, read_only: true}
    - {type: bind, source: ./federation/sites/farmer/state, target: /site/state, read_only: false}
  kaminski:
    image: ${FLSUITE_IMAGE:-flsuite}
    pull_policy: never
    user: ${FLSUITE_USER:-49999:49999}
    cpus: 2
    mem_limit: 2g
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    restart: unless-stopped
    command: [flsuite, deploy, site, /site, --superlink, 'superlink:8443', --own-network, --rehearsal]
    environment: {no_proxy: superlink}
    volumes:
    - {type: bind, source: ./federation/sites/kaminski, target: /site, read_only: true}
    - {type: bind, source: ./federation/sites/kaminski/data, target: /site/data, read_only: true}
    - {type: bind, source: ./federation/sites/kaminski/state, target: /site/state, read_only: false}
  kitchen:
    image: ${FLSUITE_IMAGE:-flsuite}
    pull_policy: never
    user: ${FLSUITE_USER:-49999:49999}
    cpus: 2
    mem_limit: 2g
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    restart: unless-stopped
    command: [flsuite, deploy, site, /site, --superlink, 'superlink:8443', --own-network, --rehearsal]
    environment: {no_proxy: superlink}
    volumes:
    - {type: bind, source: ./federation/sites/kitchen, target: /site, read_only: true}
    - {type: bind, source: ./federation/sites/kitchen/data, target: /site/data, read_only: true}
    - {type: bind, source: ./federation/sites/kitchen/state, target: /site/state, read_only: false}
  williams:
    image: ${FLSUITE_IMAGE:-flsuite}
    pull_policy: never
    user: ${FLSUITE_USER:-49999:49999}
    cpus: 2
    mem_limit: 2g
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    restart: unless-stopped
    command: [flsuite, deploy, site, /site, --superlink, 'superlink:8443', --own-network, --rehearsal]
    environment: {no_proxy: superlink}
    volumes:
    - {type: bind, source: ./federation/sites/williams, target: /site, read_only: true}
    - {type: bind, source: ./federation/sites/williams/data, target: /site/data, read_only: true}
    - {type: bind, source: ./federation/sites/williams/state, target: /site/state, read_only: false}
  beck:
    image: ${FLSUITE_IMAGE:-flsuite}
    pull_policy: never
    user: ${FLSUITE_USER:-49999:49999}
    cpus: 2
    mem_limit: 2g
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    restart: unless-stopped
    command: [flsuite, deploy, site, /site, --superlink, 'superlink:8443', --own-network, --rehearsal]
    environment: {no_proxy: superlink}
    volumes:
    - {type: bind, source: ./federation/sites/beck, target: /site, read_only: true}
    - {type: bind, source: ./federation/sites/beck/data, target: /site/data, read_only: true}
    - {type: bind, source: ./federation/sites/beck/state, target: /site/state, read_only: false}
  lokay:
    image: ${FLSUITE_IMAGE:-flsuite}
    pull_policy: never
    user: ${FLSUITE_USER:-49999:49999}
    cpus: 2
    mem_limit: 2g
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    restart: unless-stopped
    command: [flsuite, deploy, site, /site, --superlink, 'superlink:8443', --own-network, --rehearsal]
    environment: {no_proxy: superlink}
    volumes:
    - {type: bind, source: ./federation/sites/lokay, target: /site, read_only: true}
    - {type: bind, source: ./federation/sites/lokay/data, target: /site/data, read_only: true}
    - {type: bind, source: ./federation/sites/lokay/state, target: /site/state, read_only: false}
