let () = Rounds.main ()
