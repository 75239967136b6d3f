# acme-x1, x86_64, Python 3.11: acme-core 1.0, acme-ops 1.0, acme-sdk 5.0
# Written by `provisioner lock`. Build it with `docker build` on this folder, or with `provisioner build`.
# Each install is one `pip install --no-deps --require-hashes`, in the lock's order.
# value block about
# kind lock.digest text
# kind lock.target object
# kind lock.stack mapping
# kind lock.packages list
# kind lock.steps list
# kind lock.builds mapping
# kind lock.build_packages list
# kind lock.indexes mapping
# kind lock.variables mapping
# kind lock.needs mapping
# kind lock.imports list
# kind lock.image object
# kind lock.requirements list
# kind lock.entered list
# kind lock.waivers list
# kind lock.overrides list
# kind lock.excludes list
# kind lock.unknowns list
# kind lock.warnings list
# kind lock.by_name mapping
# kind lock.pins mapping
# kind lock.glibc_needed text

# value lock.stack acme-core=1.0
# value lock.stack acme-ops=1.0
# value lock.stack acme-sdk=5.0
# value lock.indexes acme=https://packages.acme.example/simple
# value lock.variables ACME_FAST=1
# value lock.needs driver=>=7
# value lock.requirements acme-core
# value lock.requirements acme-ops
# value lock.requirements app
# value lock.requirements local-tool @ local_tool-1.0-py3-none-any.whl
# value lock.overrides strict>=1
# value lock.excludes unwanted
# value lock.pins acme-core=1.0
# value lock.pins acme-kernels-fast=1.0
# value lock.pins acme-kernels-plain=1.0
# value lock.pins acme-ops=1.0
# value lock.pins app=1.0
# value lock.pins leaf=1.0
# value lock.pins local-tool=1.0
# value lock.pins strict=1.0
# value lock.glibc_needed 2.17

# value lock.image.system_packages ffmpeg
# value lock.image.variables APP_HOME=/data

# kind lock.image.template text

# value target.profile acme-x1
# value target.vendor acme
# value target.python 3.11
# value target.arch x86_64
# value target.glibc 2.28
# value target.driver 7.1
# value target.features acme-fast

# value target.chip.name x1
# value target.chip.capability 1.0

# value lock.target.profile acme-x1
# value lock.target.vendor acme
# value lock.target.python 3.11
# value lock.target.arch x86_64
# value lock.target.glibc 2.28
# value lock.target.driver 7.1
# value lock.target.features acme-fast

# value lock.target.chip.name x1
# value lock.target.chip.capability 1.0

# value by_name.name acme-core

# value by_name.name acme-kernels-fast

# value by_name.name acme-kernels-plain

# value by_name.name acme-ops

# value by_name.name app

# value by_name.name leaf

# value by_name.name local-tool

# value by_name.name strict

# value acme-core.name acme-core
# value acme-core.version 1.0
# value acme-core.origin index
# value acme-core.index acme

# kind acme-core.why text
# kind acme-core.file object
# kind acme-core.git none

# value acme-core.file.name acme_core-1.0-py3-none-any.whl
# value acme-core.file.sha256 7347fcf515a1c6a873d51c2538e0cffbdda2256e500763b9e99a87e38d43340f
# value acme-core.file.is_wheel True

# kind acme-core.file.url text

# value acme-kernels-fast.name acme-kernels-fast
# value acme-kernels-fast.version 1.0
# value acme-kernels-fast.origin index
# value acme-kernels-fast.index default

# kind acme-kernels-fast.why text
# kind acme-kernels-fast.file object
# kind acme-kernels-fast.git none

# value acme-kernels-fast.file.name acme_kernels_fast-1.0-py3-none-any.whl
# value acme-kernels-fast.file.sha256 4fc839b9c77ca1deef8d928fc5b7323bb694d3c0c5b6d1a69a20a31c980c498a
# value acme-kernels-fast.file.is_wheel True

# kind acme-kernels-fast.file.url text

# value acme-kernels-plain.name acme-kernels-plain
# value acme-kernels-plain.version 1.0
# value acme-kernels-plain.origin index
# value acme-kernels-plain.index default

# kind acme-kernels-plain.why text
# kind acme-kernels-plain.file object
# kind acme-kernels-plain.git none

# value acme-kernels-plain.file.name acme_kernels_plain-1.0-py3-none-any.whl
# value acme-kernels-plain.file.sha256 d2267100298a5d1475711511a167cb7d1f45ba7068be52b14ca61b4da3684586
# value acme-kernels-plain.file.is_wheel True

# kind acme-kernels-plain.file.url text

# value acme-ops.name acme-ops
# value acme-ops.version 1.0
# value acme-ops.origin index
# value acme-ops.index acme

# kind acme-ops.why text
# kind acme-ops.file object
# kind acme-ops.git none

# value acme-ops.file.name acme_ops-1.0.tar.gz
# value acme-ops.file.sha256 ed5ead40447dd20a391e3d2e2e7425b4177b793701a51a4edb904c502cf9fc47
# value acme-ops.file.is_wheel False

# kind acme-ops.file.url text

# value app.name app
# value app.version 1.0
# value app.origin index
# value app.index default

# kind app.why text
# kind app.file object
# kind app.git none

# value app.file.name app-1.0-py3-none-any.whl
# value app.file.sha256 b86ca1e50fd9a6ecc3dfc920c338f9abd7797b8bac2206dfa498c196119d1d55
# value app.file.is_wheel True

# kind app.file.url text

# value leaf.name leaf
# value leaf.version 1.0
# value leaf.origin index
# value leaf.index default

# kind leaf.why text
# kind leaf.file object
# kind leaf.git none

# value leaf.file.name leaf-1.0-py3-none-any.whl
# value leaf.file.sha256 3fad0a173e0c164c426b1e5bef08708b7774a9d8d1b3d7c7e605d1fa979067ff
# value leaf.file.is_wheel True

# kind leaf.file.url text

# value local-tool.name local-tool
# value local-tool.version 1.0
# value local-tool.origin file

# kind local-tool.why text
# kind local-tool.file object
# kind local-tool.git none

# value local-tool.file.name local_tool-1.0-py3-none-any.whl
# value local-tool.file.sha256 2e4ed68ebe24219518525edd79100cde19ff383da15bb514ec3131f232afffcb
# value local-tool.file.path wheels/local_tool-1.0-py3-none-any.whl
# value local-tool.file.is_wheel True

# kind local-tool.file.url none

# value strict.name strict
# value strict.version 1.0
# value strict.origin index
# value strict.index default

# kind strict.why text
# kind strict.file object
# kind strict.git none

# value strict.file.name strict-1.0-py3-none-any.whl
# value strict.file.sha256 340c5bb4be9edcd2ec0a8bf9b6ae9db938cc15bd8213a9567cc9841d981d4ea2
# value strict.file.is_wheel True

# kind strict.file.url text

# value build-tool.name build-tool
# value build-tool.version 1.0
# value build-tool.origin index
# value build-tool.index default

# kind build-tool.why text
# kind build-tool.file object
# kind build-tool.git none

# value build-tool.file.name build_tool-1.0-py3-none-any.whl
# value build-tool.file.sha256 377e357dffac61ba6ee9bec8a351c006896be01976c976c81511c201ab8475ba
# value build-tool.file.is_wheel True

# kind build-tool.file.url text

# kind steps.name text
# kind steps.kind text
# kind steps.layer text
# kind steps.packages list
# kind steps.reason text
# kind steps.index text
# kind steps.overwrites list
# kind steps.variables mapping
# kind steps.path list
# kind steps.tools list

# value steps.install.packages acme-kernels-plain
# value steps.install.index default

# kind steps.name text
# kind steps.kind text
# kind steps.layer text
# kind steps.packages list
# kind steps.reason text
# kind steps.index text
# kind steps.overwrites list
# kind steps.variables mapping
# kind steps.path list
# kind steps.tools list

# value steps.install.packages acme-core
# value steps.install.index acme

# kind steps.name text
# kind steps.kind text
# kind steps.layer text
# kind steps.packages list
# kind steps.reason text
# kind steps.index text
# kind steps.overwrites list
# kind steps.variables mapping
# kind steps.path list
# kind steps.tools list

# value steps.install.packages acme-kernels-fast
# value steps.install.index default
# value steps.install.overwrites acme-kernels-plain

# kind steps.name text
# kind steps.kind text
# kind steps.layer text
# kind steps.packages list
# kind steps.reason text
# kind steps.index text
# kind steps.overwrites list
# kind steps.variables mapping
# kind steps.path list
# kind steps.tools list

# value steps.build.packages acme-ops
# value steps.build.index acme
# value steps.build.variables ACME_BUILD=yes
# value steps.build.path {site}/build_tool/bin
# value steps.build.tools sh

# kind steps.name text
# kind steps.kind text
# kind steps.layer text
# kind steps.packages list
# kind steps.reason text
# kind steps.index text
# kind steps.overwrites list
# kind steps.variables mapping
# kind steps.path list
# kind steps.tools list

# value steps.install.packages app
# value steps.install.packages leaf
# value steps.install.packages strict
# value steps.install.index default

# kind steps.name text
# kind steps.kind text
# kind steps.layer text
# kind steps.packages list
# kind steps.reason text
# kind steps.index none
# kind steps.overwrites list
# kind steps.variables mapping
# kind steps.path list
# kind steps.tools list

# value steps.install.packages local-tool

# kind lock.steps.name text
# kind lock.steps.kind text
# kind lock.steps.layer text
# kind lock.steps.packages list
# kind lock.steps.reason text
# kind lock.steps.index text
# kind lock.steps.overwrites list
# kind lock.steps.variables mapping
# kind lock.steps.path list
# kind lock.steps.tools list

# value lock.steps.install.packages acme-kernels-plain
# value lock.steps.install.index default

# kind lock.steps.name text
# kind lock.steps.kind text
# kind lock.steps.layer text
# kind lock.steps.packages list
# kind lock.steps.reason text
# kind lock.steps.index text
# kind lock.steps.overwrites list
# kind lock.steps.variables mapping
# kind lock.steps.path list
# kind lock.steps.tools list

# value lock.steps.install.packages acme-core
# value lock.steps.install.index acme

# kind lock.steps.name text
# kind lock.steps.kind text
# kind lock.steps.layer text
# kind lock.steps.packages list
# kind lock.steps.reason text
# kind lock.steps.index text
# kind lock.steps.overwrites list
# kind lock.steps.variables mapping
# kind lock.steps.path list
# kind lock.steps.tools list

# value lock.steps.install.packages acme-kernels-fast
# value lock.steps.install.index default
# value lock.steps.install.overwrites acme-kernels-plain

# kind lock.steps.name text
# kind lock.steps.kind text
# kind lock.steps.layer text
# kind lock.steps.packages list
# kind lock.steps.reason text
# kind lock.steps.index text
# kind lock.steps.overwrites list
# kind lock.steps.variables mapping
# kind lock.steps.path list
# kind lock.steps.tools list

# value lock.steps.build.packages acme-ops
# value lock.steps.build.index acme
# value lock.steps.build.variables ACME_BUILD=yes
# value lock.steps.build.path {site}/build_tool/bin
# value lock.steps.build.tools sh

# kind lock.steps.name text
# kind lock.steps.kind text
# kind lock.steps.layer text
# kind lock.steps.packages list
# kind lock.steps.reason text
# kind lock.steps.index text
# kind lock.steps.overwrites list
# kind lock.steps.variables mapping
# kind lock.steps.path list
# kind lock.steps.tools list

# value lock.steps.install.packages app
# value lock.steps.install.packages leaf
# value lock.steps.install.packages strict
# value lock.steps.install.index default

# kind lock.steps.name text
# kind lock.steps.kind text
# kind lock.steps.layer text
# kind lock.steps.packages list
# kind lock.steps.reason text
# kind lock.steps.index none
# kind lock.steps.overwrites list
# kind lock.steps.variables mapping
# kind lock.steps.path list
# kind lock.steps.tools list

# value lock.steps.install.packages local-tool

# kind context.base text
# kind context.variables mapping
# kind context.labels mapping
# kind context.summary text
# kind context.vendor_template text
# kind context.shared flag
# kind context.prefix text
# kind context.user_id number
# kind context.seeds_setuptools flag
# kind context.stack_steps list
# kind context.app_steps list
# kind context.stack_mirrors list
# kind context.app_mirrors list
# kind context.local_files mapping
# kind context.tools list
# kind context.system_packages list
# kind context.hardware_variables mapping
# kind context.search_paths mapping
# kind context.scripts list

# value context.base registry.example/acme:5.0-x1-py3.11
# value context.variables ACME_FAST=1
# value context.variables APP_HOME=/data
# value context.shared False
# value context.prefix /opt/venv
# value context.user_id 10001
# value context.system_packages ffmpeg
# value context.tools gcc
# value context.hardware_variables ACME_HOME=/opt/acme
# value context.scripts /opt/acme/set_env.sh

# value no_base_reason True
# value label org.opencontainers.image.title
# value label org.opencontainers.image.description
# value label provisioner.lock.digest
# value label provisioner.profile
# value label provisioner.stack
# value quoted "a \"b\" \$c"
# value shell 'a b;c'
# value comment a b
# value before "/a:/b${PATH:+:$PATH}"
# kind filter.names text
# kind filter.describe text


ARG BASE_IMAGE=registry.example/acme:5.0-x1-py3.11

FROM ${BASE_IMAGE} AS base
USER root
WORKDIR /opt/provisioner
COPY installer/ installer/
RUN chmod -R a+rX . && sh installer/system.sh python3 ensurepip

# Stops the build at once if the base has another Python, CPU or glibc. A stage of its own, so that a
# change to the lock does not rebuild the stages below.
FROM base AS checked
COPY manifest.json ./
RUN chmod a+r manifest.json && python3 -B installer check-base

FROM base AS system
RUN sh installer/system.sh gcc --packages ffmpeg
ENV ACME_HOME="/opt/acme"
ENV PATH="/opt/acme/bin${PATH:+:$PATH}"
ENV VIRTUAL_ENV=/opt/venv PATH="/opt/venv/bin:${PATH}"
ENV BASH_ENV=/opt/provisioner/installer/environment.sh
SHELL ["/bin/bash", "-c"]
# value block system

# The accelerator stack. Only the installed files leave this stage; compilers and downloads stay behind.
FROM system AS stack
# For mirrors. Build arguments are recorded, so give them no passwords: `provisioner build` handles those.
ARG PIP_INDEX_URL
ARG PROVISIONER_MIRROR_ACME
ENV PIP_NO_CACHE_DIR=1
RUN python3 -m venv /opt/venv && /opt/venv/bin/pip uninstall --quiet --yes setuptools

# acme-kernels-plain: the accelerator stack
COPY wheels/acme_kernels_plain-1.0-py3-none-any.whl wheels/acme_kernels_plain-1.0-py3-none-any.whl
COPY steps/stack/ steps/stack/
RUN python3 -B installer install stack

# acme-core: only from the `acme` index
COPY wheels/acme_core-1.0-py3-none-any.whl wheels/acme_core-1.0-py3-none-any.whl
COPY steps/stack-acme/ steps/stack-acme/
RUN python3 -B installer install stack-acme

# acme-kernels-fast: installed after acme-kernels-plain. Both ship acme_kernels/, and only the fast files use the card
COPY wheels/acme_kernels_fast-1.0-py3-none-any.whl wheels/acme_kernels_fast-1.0-py3-none-any.whl
COPY steps/last-acme-kernels-fast/ steps/last-acme-kernels-fast/
RUN python3 -B installer install last-acme-kernels-fast

# acme-ops: built from source, against the locked packages
RUN sh installer/system.sh sh
COPY wheels/acme_ops-1.0.tar.gz wheels/acme_ops-1.0.tar.gz
COPY wheels/build_tool-1.0-py3-none-any.whl wheels/build_tool-1.0-py3-none-any.whl
COPY steps/build-acme-ops/ steps/build-acme-ops/
ARG MAX_JOBS
RUN python3 -B installer install build-acme-ops

# Your own packages, as a small layer of their own.
FROM stack AS app
# For mirrors. Build arguments are recorded, so give them no passwords: `provisioner build` handles those.
ARG PIP_INDEX_URL
ENV PIP_NO_CACHE_DIR=1

# app, leaf, strict: the other requirements
COPY wheels/app-1.0-py3-none-any.whl wheels/app-1.0-py3-none-any.whl
COPY wheels/leaf-1.0-py3-none-any.whl wheels/leaf-1.0-py3-none-any.whl
COPY wheels/strict-1.0-py3-none-any.whl wheels/strict-1.0-py3-none-any.whl
COPY steps/app/ steps/app/
RUN python3 -B installer install app

# local-tool: wheels from a file or a URL
COPY wheels/local_tool-1.0-py3-none-any.whl wheels/local_tool-1.0-py3-none-any.whl
COPY steps/app-files/ steps/app-files/
RUN python3 -B installer install app-files
RUN python3 -B installer export app app-files --to /layers/app

FROM system AS runtime
RUN groupadd --force --gid 10001 app && useradd --uid 10001 --gid 10001 --create-home --no-log-init provisioned
COPY --from=stack /opt/venv /opt/venv
COPY --from=app /layers/app/opt/venv /opt/venv
ENV ACME_FAST="1"
ENV APP_HOME="/data"
# value block runtime
ARG BASE_IMAGE
LABEL org.opencontainers.image.base.name="${BASE_IMAGE}" \
      org.opencontainers.image.title="acme-x1" \
      org.opencontainers.image.description="acme-x1, x86_64, Python 3.11: acme-core 1.0, acme-ops 1.0, acme-sdk 5.0" \
      provisioner.lock.digest="sha256:1a1d63a230d15d8f59c82557d2c0a79e939331a2d6183e8377a3b03f3f6347e8" \
      provisioner.profile="acme-x1" \
      provisioner.stack="acme-core 1.0, acme-ops 1.0, acme-sdk 5.0"

USER 10001:10001
WORKDIR /home/provisioned
ENTRYPOINT ["/bin/bash", "-c", "exec \"$@\"", "--"]
# value block command
CMD ["python3", "-m", "app"]

# Checks versions, the files that two packages share, and imports, as the image's user. It needs no device.
COPY --from=checked /opt/provisioner/manifest.json /opt/provisioner/
RUN python3 -B /opt/provisioner/installer verify
