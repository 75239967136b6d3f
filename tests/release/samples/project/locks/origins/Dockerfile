# acme-x1, x86_64, Python 3.11: acme-core 1.0, acme-sdk 6.0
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
# value lock.stack acme-sdk=6.0
# value lock.indexes acme=https://packages.acme.example/simple
# value lock.requirements acme-core
# value lock.requirements acme-core==1.0
# value lock.requirements acme-sdk==6.0
# value lock.requirements already-there
# value lock.requirements from-git
# value lock.requirements from-url @ http://127.0.0.1:38741/files/from_url-1.0-py3-none-any.whl
# value lock.waivers acme-core-needs-sdk
# value lock.pins acme-core=1.0
# value lock.pins already-there=1.0
# value lock.pins from-git=1.0
# value lock.pins from-url=1.0
# value lock.pins leaf=1.0
# value lock.glibc_needed 2.17

# value lock.image.base registry.example/python:3.11
# value lock.image.system_packages ffmpeg
# value lock.image.variables APP_HOME=/data

# kind lock.image.template text

# value target.profile acme-x1
# value target.vendor acme
# value target.python 3.11
# value target.arch x86_64
# value target.glibc 2.28
# value target.driver 6

# value target.chip.name x1
# value target.chip.capability 1.0

# value lock.target.profile acme-x1
# value lock.target.vendor acme
# value lock.target.python 3.11
# value lock.target.arch x86_64
# value lock.target.glibc 2.28
# value lock.target.driver 6

# value lock.target.chip.name x1
# value lock.target.chip.capability 1.0

# kind lock.remark text

# kind lock.remark text

# value by_name.name acme-core

# value by_name.name already-there

# value by_name.name from-git

# value by_name.name from-url

# value by_name.name leaf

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

# value already-there.name already-there
# value already-there.version 1.0
# value already-there.origin provided

# kind already-there.why text
# kind already-there.file none
# kind already-there.git none

# value from-git.name from-git
# value from-git.version 1.0
# value from-git.origin git

# kind from-git.why text
# kind from-git.file none
# kind from-git.git object

# value from-git.git.url https://git.acme.example/from-git.git
# value from-git.git.commit c194f6f9cfc2314731e2f7073ddfb7f007b73ef8
# value from-git.git.subdirectory python

# value from-url.name from-url
# value from-url.version 1.0
# value from-url.origin url

# kind from-url.why text
# kind from-url.file object
# kind from-url.git none

# value from-url.file.name from_url-1.0-py3-none-any.whl
# value from-url.file.sha256 b7bc8be7f4a38ced42ab864253613ae34b3309a6cd157b88febf1784cb47b60b
# value from-url.file.is_wheel True

# kind from-url.file.url text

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

# value steps.install.packages leaf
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

# value steps.install.packages from-url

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

# value steps.build.packages from-git
# value steps.build.variables FROM_GIT=1
# value steps.build.path {site}/bin
# value steps.build.tools git
# value steps.build.tools g++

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

# value lock.steps.install.packages leaf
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

# value lock.steps.install.packages from-url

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

# value lock.steps.build.packages from-git
# value lock.steps.build.variables FROM_GIT=1
# value lock.steps.build.path {site}/bin
# value lock.steps.build.tools git
# value lock.steps.build.tools g++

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

# value context.base registry.example/python:3.11
# value context.variables APP_HOME=/data
# value context.shared True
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


ARG BASE_IMAGE=registry.example/python:3.11

FROM ${BASE_IMAGE} AS base
USER root
WORKDIR /opt/provisioner
COPY installer/ installer/
RUN chmod -R a+rX . && sh installer/system.sh python3 pip

# Stops the build at once if the base has another Python, CPU or glibc. A stage of its own, so that a
# change to the lock does not rebuild the stages below.
FROM base AS checked
COPY manifest.json ./
RUN chmod a+r manifest.json && python3 -B installer check-base

FROM base AS system
RUN sh installer/system.sh gcc --packages ffmpeg
ENV ACME_HOME="/opt/acme"
ENV PATH="/opt/acme/bin${PATH:+:$PATH}"
ENV BASH_ENV=/opt/provisioner/installer/environment.sh
SHELL ["/bin/bash", "-c"]
# value block system

# The accelerator stack. Only the installed files leave this stage; compilers and downloads stay behind.
FROM system AS stack
# For mirrors. Build arguments are recorded, so give them no passwords: `provisioner build` handles those.
ARG PIP_INDEX_URL
ARG PROVISIONER_MIRROR_ACME
ENV PIP_NO_CACHE_DIR=1
# The base brings packages of its own, so the rest goes into its interpreter, where its scripts find them.

# acme-core: only from the `acme` index
COPY steps/stack-acme/ steps/stack-acme/
RUN python3 -B installer install stack-acme
RUN python3 -B installer export stack-acme --to /layers/stack

# Your own packages, as a small layer of their own.
FROM stack AS app
# For mirrors. Build arguments are recorded, so give them no passwords: `provisioner build` handles those.
ARG PIP_INDEX_URL
ENV PIP_NO_CACHE_DIR=1

# leaf: the other requirements
COPY steps/app/ steps/app/
RUN python3 -B installer install app

# from-url: wheels from a file or a URL
COPY steps/app-files/ steps/app-files/
RUN python3 -B installer install app-files

# from-git: built from source, against the locked packages
RUN sh installer/system.sh git g++
COPY steps/build-from-git/ steps/build-from-git/
ARG MAX_JOBS
RUN python3 -B installer install build-from-git
RUN python3 -B installer export app app-files build-from-git --to /layers/app

FROM system AS runtime
RUN groupadd --force --gid 10001 app && useradd --uid 10001 --gid 10001 --create-home --no-log-init provisioned
# The base's older copies go first, since copying files in removes none.
COPY steps/stack-acme/step.json steps/stack-acme/
RUN python3 -B installer remove stack-acme
COPY --from=stack /layers/stack/ /
COPY steps/app/step.json steps/app/
COPY steps/app-files/step.json steps/app-files/
COPY steps/build-from-git/step.json steps/build-from-git/
RUN python3 -B installer remove app app-files build-from-git
COPY --from=app /layers/app/ /
ENV APP_HOME="/data"
# value block runtime
ARG BASE_IMAGE
LABEL org.opencontainers.image.base.name="${BASE_IMAGE}" \
      org.opencontainers.image.title="acme-x1" \
      org.opencontainers.image.description="acme-x1, x86_64, Python 3.11: acme-core 1.0, acme-sdk 6.0" \
      provisioner.lock.digest="sha256:c0c2f467e8b334741ad45510af5006a6a9a4d7a77697af445e7efe81e31be1db" \
      provisioner.profile="acme-x1" \
      provisioner.stack="acme-core 1.0, acme-sdk 6.0"

USER 10001:10001
WORKDIR /home/provisioned
ENTRYPOINT ["/bin/bash", "-c", "exec \"$@\"", "--"]
# value block command
CMD ["python3", "-m", "app"]

# Checks versions, the files that two packages share, and imports, as the image's user. It needs no device.
COPY --from=checked /opt/provisioner/manifest.json /opt/provisioner/
RUN python3 -B /opt/provisioner/installer verify
