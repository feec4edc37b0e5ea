---
# A template, from the play through two users' runs to a tightened policy. Needs root.
# It uses the lab host that LAB_HOST selects as it finds it, and leaves Airlock installed there.
prerun: false

ansible:
  env:
    ANSIBLE_CONFIG: ${MOLECULE_PROJECT_DIRECTORY}/ansible.cfg
    ANSIBLE_COLLECTIONS_PATH: ${MOLECULE_PROJECT_DIRECTORY}/collections
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/tests/lab/inventory
        - --extra-vars=@${MOLECULE_SCENARIO_DIRECTORY}/vars/main.yml

scenario:
  create_sequence: [create]
  converge_sequence: [create, converge]
  destroy_sequence: [cleanup]
  test_sequence: [create, converge, side_effect, verify, cleanup]
