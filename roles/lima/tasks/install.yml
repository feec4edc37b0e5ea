---
- name: Make a folder for the archive
  ansible.builtin.tempfile:
    state: directory
  register: lima_scratch

- name: Unpack a checked copy
  block:
    - name: Fetch the archive
      ansible.builtin.get_url:
        url: "{{ 'file://' + lima_archive | urlencode if lima_archive is abs else lima_archive }}"
        dest: "{{ lima_scratch.path }}/lima.tar"
        checksum: sha256:{{ lima_archive_sha256 }}
        mode: "0600"
      vars:
        ansible_python_interpreter: "{{ guard_downloads.python }}"

    - name: Unpack it # noqa: command-instead-of-module
      ansible.builtin.command:
        argv: [tar, -xf, "{{ lima_scratch.path }}/lima.tar", -C, /usr/local, --no-same-owner, --no-overwrite-dir]
      changed_when: true

    - name: Check its version
      ansible.builtin.command: runuser -u nobody -- limactl --version
      register: lima_found
      changed_when: false
      failed_when: not lima_is_usable
  always:
    - name: Remove the archive
      ansible.builtin.file:
        path: "{{ lima_scratch.path }}"
        state: absent
