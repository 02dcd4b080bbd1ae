def test_manual_ids_apply_to_their_folder_and_unreviewed_rows_are_no_negatives(read_table):
    table = (
        "INDIR,FOLDER,IN FILE,CHANNEL,OFFSET,DURATION,AUTO ID*,MANUAL ID\n"
        'D:\\bats,north,a.wav,0,1.5,2,MYODAU,"PIPPIP,PIPPYG"\n'
        "D:\\bats,south,a.wav,0,0,5,PIPPIP,Noise\n"
        "D:\\bats,south,b.wav,0,0,2,Noise,Noise\n"
        "D:\\bats,south,b.wav,0,2,3,PIPPIP,\n"
        "D:\\bats,south,c.wav,0,0,2,PIPPIP,PIPPIP\n"
        "D:\\bats,south,c.wav,0,2,3,PIPPIP,NoID\n"
    )
    names = "north/a.wav", "south/a.wav", "south/b.wav", "south/c.wav"
    assert read_table(table, "id.csv", names=names) == {
        "north/a.wav": [(1.5, 3.5, "PIPPIP"), (1.5, 3.5, "PIPPYG")],
        "south/a.wav": [],
    }
