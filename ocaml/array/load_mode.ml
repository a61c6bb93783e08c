type load_mode = Copy | Map | Map_private | Open | Open_in_place
