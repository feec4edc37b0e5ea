# Written by Airlock. fish reads this at the first Tab after `airlock`.
env _AIRLOCK_COMPLETE=fish_source airlock 2>/dev/null | source
